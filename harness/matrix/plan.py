"""What all the cases of a matrix share."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness.emulator import BoxSpec
from harness.matrix import placeholders, servers
from harness.matrix.location import Location
from harness.matrix.parameters import Vocabulary
from harness.matrix.rules import DeclaredBoundary, Expectation
from harness.matrix.spec import Budget, MatrixSpec, ToleranceSpec, WorkloadSpec, find
from harness.matrix.workload import Workload
from harness.models import Shape


@dataclass(frozen=True)
class Plan:
    workload: Workload
    vocabulary: Vocabulary
    base: Path
    #: The `workload` key.
    at: Location
    #: Where each placeholder is first used.
    uses: dict[str, Location] = field(default_factory=dict)
    launch_chosen: bool = True
    #: Whether braces in the command are just braces.
    literal: bool = False
    timeout: float | None = None
    host_memory: int | None = None
    budgets: dict[str, Budget] = field(default_factory=dict)
    tolerances: dict[str, ToleranceSpec] = field(default_factory=dict)
    expectations: tuple[Expectation, ...] = ()
    boundaries: tuple[DeclaredBoundary, ...] = ()
    #: Models that were already read; None for one that is still on the hub.
    shapes: dict[str, Shape | None] = field(default_factory=dict, compare=False)
    #: Boxes that were already read.
    boxes: dict[str, BoxSpec] = field(default_factory=dict, compare=False)


def read_plan(spec: MatrixSpec, document: Any, base: Path, start: Location) -> Plan:
    """The plan without its rules, which can be read only once the cases are known."""
    at = find(document, ("workload",), start)
    written, table = spec.workload, document["workload"]
    _check_workload(written, table, at)
    uses = _placeholder_uses(written, table, at)
    return Plan(
        workload=Workload(**written.model_dump(exclude_none=True)),
        vocabulary=Vocabulary(written.kind, frozenset(uses), bool(written.load)),
        base=base,
        at=at,
        uses=uses,
        launch_chosen=written.launch is not None,
        timeout=spec.timeout,
        host_memory=spec.host_memory,
        budgets={metric: budget for metric, budget in spec.budgets or () if budget},
        tolerances={name: given for name, given in spec.tolerances or () if given},
    )


def _check_workload(spec: WorkloadSpec, table: Any, at: Location) -> None:
    if spec.kind == "command" and not spec.run:
        raise at.error('a command needs `run`, such as run: ["{python}", job.py]')
    for key in ("run", "launch"):
        if spec.kind != "command" and getattr(spec, key):
            raise find(table, (key,), at).error(
                f"{key} is only for `kind: command`; {spec.kind} is started by the harness"
            )
    if misfit := servers.misfit(spec):
        raise find(table, misfit[:1], at).error(misfit[1])
    if spec.requires and spec.python:
        raise find(table, ("python",), at).error(
            "requires builds an environment and python names one; keep only one of them"
        )


def _placeholder_uses(spec: WorkloadSpec, table: Any, at: Location) -> dict[str, Location]:
    templates: dict[tuple[str | int, ...], str] = {
        **{("run", index): word for index, word in enumerate(spec.run)},
        **{("requires", index): word for index, word in enumerate(spec.requires)},
        **{("env", name): value for name, value in spec.env.items()},
        **{("load", index): word for index, word in enumerate(spec.load)},
        ("ready",): spec.ready or "",
        ("cwd",): spec.cwd,
        ("python",): spec.python or "",
    }
    uses = {}
    for path, template in templates.items():
        for name in placeholders.names(template):
            if name == "python" and path[0] in ("python", "requires"):
                raise find(table, path, at).error(
                    f"{path[0]} decides what {{python}} is, so it cannot use it; remove that"
                )
            if name not in uses:
                uses[name] = find(table, path, at)
    return uses
