"""How every search launches its points, and keeps the record of them."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from harness.errors import HarnessError
from harness.matrix import Case
from harness.matrix.checks import check_gpus
from harness.results.model import AnySearch, CaseResult, Probe
from harness.run.runner import Runner

Overrides = Mapping[str, Any]
#: Runs one attempt at a point. Returns its result, and how many launches that took.
Start = Callable[[Overrides, int], tuple[CaseResult, int]]

_COPIED = ("status", "marginal", "failure", "metrics", "seconds", "folder", "environment")


class Launcher:
    def __init__(self, runner: Runner, case: Case, search: AnySearch, jobs: int | None) -> None:
        self._runner = runner
        self._case = case
        self._search = search
        self._jobs = jobs
        self._results: dict[tuple[str, int], CaseResult] = {}
        self._attempts: Counter[str] = Counter()

    @property
    def capacity(self) -> int:
        """The size of one GPU."""
        return self.capacity_for(self._case)

    def capacity_for(self, case: Case) -> int:
        return self._runner.pool_for(case).machines[0].gpus[0].total

    def fitting(self, case: Case) -> int:
        """How many launches of the case can run at once, within `jobs`."""
        fitting = sum(
            len(machine.gpus) // case.gpus for machine in self._runner.pool_for(case).machines
        )
        return max(min(self._jobs or fitting, fitting), 1)

    def width(self, case: Case) -> int:
        """How many points a round may hold, counting those that may turn out not to be needed."""
        # Emulated GPUs share the host's cores, so an idle one is no spare capacity.
        return 1 if self._search.emulated and not self._jobs else self.fitting(case)

    def case(self, changes: Overrides) -> Case:
        """The case at a point. Raises `BadInput` if that is invalid, or too wide for the box."""
        case = self._case.with_params(changes)
        check_gpus(case, max(len(machine.gpus) for machine in self._runner.pool_for(case).machines))
        return case

    def run(
        self, points: Sequence[Overrides], again: bool = False
    ) -> list[tuple[Case, CaseResult]]:
        """A point that has run is launched once more only with `again`."""
        cases, attempts = [self.case(point) for point in points], []
        for point, case in zip(points, cases, strict=True):
            attempts.append((point, self._attempts[case.id]))
            self._attempts[case.id] += again
        results = self.launch(
            attempts, lambda p, n: self._runner.probe(self.case(p), n), self._jobs
        )
        return list(zip(cases, results, strict=True))

    def launch(
        self, attempts: Sequence[tuple[Overrides, int]], start: Start, width: int | None
    ) -> list[CaseResult]:
        """Starts the attempts that are new, `width` at a time, and adds them to the search."""
        keys = [(json.dumps(dict(point), sort_keys=True), number) for point, number in attempts]
        new = {key: at for key, at in zip(keys, attempts, strict=True) if key not in self._results}
        launched: dict[tuple[str, int], int] = {}

        def attempt(key: tuple[str, int]) -> None:
            self._results[key], launched[key] = start(*new[key])

        try:
            self._runner.together([partial(attempt, key) for key in new], width)
        finally:
            self._search.launches += sum(launched.values())
            for key in filter(launched.__contains__, new):
                (point, number), result = new[key], self._results[key]
                copied = {name: getattr(result, name) for name in _COPIED}
                reused = not launched[key] and result.status != "skipped"
                self._search.probes.append(
                    Probe(params=dict(point), attempt=number, reused=reused, **copied)
                )
        return [self._results[key] for key in keys]

    @contextmanager
    def recording(self, subject: str) -> Iterator[None]:
        """Saves the search however it ends."""
        search = self._search
        try:
            yield
        except BaseException as error:
            cause = f": {error}" if isinstance(error, HarnessError) else "."
            search.inconclusive = f"The search did not finish{cause}"
            raise
        finally:
            name = ":".join(filter(None, (search.group, search.case, subject)))
            self._runner.folder.save_search(name, search)
            search.run_dir = str(self._runner.folder.path)
