"""Launches the points of one search, and keeps its record."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from harness.errors import HarnessError
from harness.matrix import Case
from harness.matrix.checks import check_gpus
from harness.results.model import AnySearch, CaseResult, Probe
from harness.run.runner import Runner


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
        return self._runner.pool.machines[0].gpus[0].total

    def width(self, case: Case) -> int:
        """How many points a round may hold, counting those that may turn out not to be needed."""
        machines = self._runner.pool.machines
        fitting = sum(len(machine.gpus) // case.gpus for machine in machines)
        # Emulated GPUs share the host's cores, so an idle one is no spare capacity.
        default = 1 if any(machine.emulated for machine in machines) else fitting
        return max(min(self._jobs or default, fitting), 1)

    def case(self, changes: Mapping[str, Any]) -> Case:
        case = self._case.with_params(changes)
        check_gpus(case, max(len(machine.gpus) for machine in self._runner.pool.machines))
        return case

    def run(
        self, points: Sequence[Mapping[str, Any]], again: bool = False
    ) -> list[tuple[Case, CaseResult]]:
        """A point that has run is launched once more only with `again`."""
        cases = [self.case(point) for point in points]
        keys = []
        for case in cases:
            keys.append((case.id, self._attempts[case.id]))
            self._attempts[case.id] += again
        new = {key: index for index, key in enumerate(keys) if key not in self._results}
        probes: dict[int, Probe] = {}

        def launch(index: int) -> None:
            attempt = keys[index][1]
            result, launched = self._runner.probe(cases[index], attempt)
            self._results[keys[index]] = result
            copied = {name: getattr(result, name) for name in _COPIED}
            params = dict(points[index])
            probes[index] = Probe(params=params, attempt=attempt, reused=not launched, **copied)

        try:
            self._runner.together([partial(launch, index) for index in new.values()], self._jobs)
        finally:
            self._search.probes += [probes[index] for index in sorted(probes)]
            self._search.launches += sum(not probe.reused for probe in probes.values())
        return [(case, self._results[key]) for case, key in zip(cases, keys, strict=True)]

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


_COPIED = ("status", "marginal", "failure", "metrics", "seconds", "folder")
