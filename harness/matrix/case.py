"""One configuration to run."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from harness.matrix.boxes import BOX, is_box
from harness.matrix.checks import check_case
from harness.matrix.document import read_assignment
from harness.matrix.location import Location, suggest
from harness.matrix.parameters import Setting, Vocabulary, gpu_count, id_order, value_of
from harness.matrix.plan import Plan
from harness.matrix.rules import DeclaredBoundary, Expectation
from harness.matrix.servers import TRAFFIC
from harness.matrix.spec import Budget
from harness.matrix.workload import FREE_PORT, Workload


@dataclass(frozen=True, repr=False)
class Case:
    plan: Plan
    settings: dict[str, Setting]
    #: The parameters that the id shows.
    named: frozenset[str] = frozenset()
    #: The include entry that made the case, if one did.
    at: Location | None = field(default=None, compare=False)

    def __repr__(self) -> str:
        return f"Case({self.id})"

    def __hash__(self) -> int:
        return hash(self.id)

    @classmethod
    def for_command(
        cls, argv: Sequence[str], gpus: int, cwd: Path, round: str | None = None
    ) -> "Case":
        """A command as it was typed: started once, with no placeholders and no time limit."""
        at = Location("the command line")
        vocabulary = Vocabulary("command", frozenset())
        workload = Workload("command", run=list(argv), round=round)
        plan = Plan(workload, vocabulary, Path(cwd).absolute(), at, literal=True)
        return cls(plan, vocabulary.settings({"gpus": gpus}, at))

    @cached_property
    def id(self) -> str:
        names = sorted(self.named, key=id_order)
        return ",".join(f"{name}={self.settings[name].label}" for name in names) or "default"

    @cached_property
    def params(self) -> dict[str, Any]:
        """What the user set, as JSON values."""
        pairs = ((name, self.settings[name].value) for name in sorted(self.settings, key=id_order))
        return {name: copy.copy(value) for name, value in pairs if value is not None}

    @property
    def graph_sizes(self) -> list[int] | None:
        """The sizes to capture: none for eager, and None for the engine's own list."""
        sizes = value_of(self.settings, "cuda_graph_sizes")
        if sizes is None:
            return None
        if sizes == "eager":
            return []
        largest = value_of(self.settings, "max_cuda_graph_size", sizes[-1])
        return [size for size in sizes if size <= largest]

    @property
    def gpus(self) -> int:
        return gpu_count(self.settings)

    @property
    def box(self) -> str | None:
        """The emulated GPUs that it names for itself. None runs on those of the invocation."""
        value = value_of(self.settings, BOX)
        if value is None or not self.plan.vocabulary.understands(BOX):
            return None
        return str(value) if self.workload.kind != "command" or is_box(value) else None

    @property
    def workload(self) -> Workload:
        return self.plan.workload

    @property
    def base(self) -> Path:
        return self.plan.base

    @property
    def timeout(self) -> float | None:
        return self.plan.timeout

    @property
    def host_memory(self) -> int | None:
        return self.plan.host_memory

    @property
    def budgets(self) -> dict[str, Budget]:
        return self.plan.budgets

    @property
    def boundaries(self) -> list[DeclaredBoundary]:
        vocabulary = self.plan.vocabulary
        return [rule for rule in self.plan.boundaries if rule.when.holds(self.settings, vocabulary)]

    @property
    def placeholders(self) -> frozenset[str]:
        return self.plan.vocabulary.placeholders

    def receives(self, name: str) -> bool:
        """Whether a change to this parameter can change what runs."""
        if name in self.placeholders or name in ("gpus", "cotenant", BOX):
            return True
        if self.workload.load and name in ("rounds", *TRAFFIC):
            return name == "rounds"
        if self.workload.kind != "command":
            return self.plan.vocabulary.understands(name)
        if name == "max_cuda_graph_size":
            return "cuda_graph_sizes" in self.placeholders
        return name in ("dp", "tp", "pp") and value_of(self.settings, "gpus") is None

    def expected_status(self, gpu_name: str, profile: str | None = None) -> str:
        expectation = self._expectation(gpu_name, profile)
        return expectation.status if expectation else "pass"

    def expected_kind(self, gpu_name: str, profile: str | None = None) -> str | None:
        expectation = self._expectation(gpu_name, profile)
        return expectation.kind if expectation else None

    def read_setting(self, assignment: str, option: str = "--set") -> tuple[str, Any]:
        """The name and value of an option's `KEY=VALUE`, read as the file's would be."""
        key, value = read_assignment(assignment, option)
        settings = self.plan.vocabulary.settings({key: value}, key.at)
        if len(settings) != 1:
            raise key.at.error("set one argument at a time, as in engine_args.block_size=32")
        [(name, setting)] = settings.items()
        return name, setting.value

    def with_params(self, changes: Mapping[str, Any]) -> "Case":
        """A checked copy whose id shows the changes. None unsets a parameter."""
        changed = self.plan.vocabulary.settings(changes, Location(self.plan.at.source))
        for name, setting in changed.items():
            if name not in self.settings and not self.receives(name):
                hint = suggest(name, [*self.settings, "gpus", "cotenant"])
                raise setting.at.error(f"the command never receives {name!r}. {hint}")
        case = Case(self.plan, self.settings | changed, self.named.union(changed))
        check_case(case)
        return case

    def apart_from(self, names: Iterable[str]) -> "Case":
        """A copy whose id leaves these out. Cases that differ only in them then have one id."""
        return replace(self, named=self.named.difference(names))

    def resolve(self, python: str, checkout: Path, commit: str | None) -> Workload:
        """The workload with its placeholders filled and its paths absolute."""
        if self.plan.literal:
            return replace(self.workload, cwd=str(self.base))
        if commit is None and "commit" in self.placeholders:
            raise self.plan.uses["commit"].error(
                f"{{commit}} has no value, because {checkout} is not a git checkout with a commit"
            )
        values = {"gpus": self.gpus, "port": FREE_PORT, **self.params}
        if "cuda_graph_sizes" in values:
            values["cuda_graph_sizes"] = self.graph_sizes or "eager"
        values |= {"python": str(python), "checkout": str(checkout), "commit": commit}
        workload = self.workload.filled(values, self.base)
        if workload.kind == "command" and not workload.run:
            raise self.plan.at.error(
                f"the command of case {self.id} is empty; check `run` and its placeholders"
            )
        if self.workload.load and not workload.load:
            raise self.plan.at.error(
                f"the load of case {self.id} is empty; check `load` and its placeholders"
            )
        return workload

    def _expectation(self, gpu_name: str, profile: str | None = None) -> Expectation | None:
        """The rule with the most conditions, and of those the last."""
        matching = [
            rule
            for rule in reversed(self.plan.expectations)
            if rule.when.holds(self.settings, self.plan.vocabulary)
            and rule.covers(gpu_name, profile)
        ]
        return max(matching, key=lambda rule: rule.specificity, default=None)
