"""Checks out or installs each revision that a bisect wants, for the `Launcher` to run."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median
from typing import Any

from harness.cache import key_of
from harness.injected.probe import origins
from harness.matrix import Case
from harness.measure.events import Trace, read_traces
from harness.metrics import METRICS
from harness.report import wording
from harness.results.changes import LineRow
from harness.results.failure import Failure
from harness.results.model import CaseResult, RevisionBisect
from harness.run.runner import Runner
from harness.search.launcher import Launcher, Overrides
from harness.search.revisions.history import History, Unusable, labelled
from harness.workloads.planner import Planner

#: A file in a launch's folder, so that a resumed bisect knows it too.
_HANDED_OVER = "handed-over"
#: A key of a setting. It names the release to borrow from, in place of those that suit.
BORROWED = "borrowed"
_PLUMBING = re.compile(r"/(torch|triton|vram_probe)/|^<")
#: The part of a path that differs from one work tree or environment to the next.
_TREE = re.compile(r"^(.*/site-packages|.*/vram-\w+/\d+/checkout)/")


@dataclass(frozen=True)
class _Keyed(Planner):
    """A work tree's path is new in each invocation, so it must not decide what is reused."""

    key: str = ""

    def fingerprint(self, case: Case) -> str:
        return self.key


@dataclass(frozen=True)
class RevisionResult:
    result: CaseResult
    #: Whether the workload read anything of the revision.
    seen: bool
    failed_at: LineRow | None = None
    #: It passed, or had finished measuring the metric that is followed before it failed.
    measured: bool = False


class RevisionLauncher:
    def __init__(
        self, runner: Runner, history: History, case: Case, search: RevisionBisect
    ) -> None:
        self._runner = runner
        self._history = history
        self._case = case
        self._search = search
        self._launcher = Launcher(runner, case, search, None)
        #: The metric that is followed, if a launch can end as soon as it is known.
        self._until = (
            search.metric if search.metric and METRICS[search.metric].final_after else None
        )
        self._attempts: dict[str, dict[int, RevisionResult]] = defaultdict(dict)

    def run(
        self, points: Sequence[tuple[str, int]], setting: Overrides, width: int
    ) -> list[RevisionResult]:
        """Each point is a revision and the number of its attempt."""
        history, changes = self._history, dict(setting)
        forced = changes.pop(BORROWED, None) if history.borrowing else None
        case = self._case.with_params(changes)
        planner = self._runner.planner
        same = (
            case.params,
            case.workload,
            case.base,
            planner.python,
            planner.machine_of(case),
            history.identity,
            self._until,
        )

        def start(point: Overrides, attempt: int) -> tuple[CaseResult, int]:
            revision, launches = point["revision"], 0
            wheels = (
                [forced]
                if forced
                else history.borrowing.choices(revision)
                if history.borrowing
                else [None]
            )
            for wheel in wheels:
                trial, launched = self._measure(
                    case, revision, wheel, key_of(same, revision, wheel, attempt)
                )
                launches += launched
                if trial.measured or trial.result.status in ("oom", "timeout"):
                    if wheel != wheels[0]:
                        self._search.notes.append(
                            f"{revision[:10]} fails with {wheels[0]}, so it ran with {wheel}."
                        )
                    break
            self._attempts[key_of(revision, dict(setting))][attempt] = trial
            return trial.result, launches

        for revision in dict.fromkeys(revision for revision, _ in points):
            if all(known.revision != revision for known in self._search.revisions):
                described = history.describe(revision)
                described.position = (
                    history.line.index(revision) if revision in history.line else None
                )
                self._search.revisions.append(described)
        self._launcher.launch([({**setting, "revision": r}, n) for r, n in points], start, width)
        return [self._attempts[key_of(revision, dict(setting))][n] for revision, n in points]

    def attempts(self, revision: str, setting: Overrides) -> list[RevisionResult]:
        """Those that have been made, in order."""
        return [
            trial for _, trial in sorted(self._attempts[key_of(revision, dict(setting))].items())
        ]

    def _measure(
        self, case: Case, revision: str, wheel: str | None, key: str
    ) -> tuple[RevisionResult, bool]:
        folder, runner = self._runner.folder, self._runner
        if saved := runner.reusable(case, key):
            return self._read(saved, case), False
        log = folder.start_case(f"build-{revision[:10]}:{key}", probe=True) / "logs" / "build.log"
        try:
            with self._history.prepare(revision, case, log, runner.is_cancelled, wheel) as ready:
                planner = _Keyed(
                    **vars(replace(ready.planner, borrowed=wheel, until=self._until)), key=key
                )
                result, _ = runner.using(planner).probe(ready.case)
        except Unusable as error:
            shown = labelled(case, self._history.kind.removesuffix("s"), revision[:10])
            result = runner.skipped(shown, str(error))
            result.failure = Failure(kind="not_memory", message=str(error), evidence="exit")
            folder.save_case(log.parent.parent, result)
            runner.watcher.finish(result)
            return RevisionResult(result, seen=False), False
        if ready.handed_over:
            folder.append(folder.path / str(result.folder) / _HANDED_OVER, b"")
        return self._read(result, case), True

    def _read(self, result: CaseResult, case: Case) -> RevisionResult:
        folder = self._runner.folder.path / str(result.folder)
        seen = (folder / _HANDED_OVER).exists() or read_revision(folder)
        failed_at = _failed_at(result, read_traces(folder / "events")) if result.failure else None
        return RevisionResult(
            result, seen, failed_at, result.status == "pass" or self._outlived(result, case)
        )

    def _outlived(self, result: CaseResult, case: Case) -> bool:
        """Whether every rank was past measuring the metric when the launch failed."""
        if not (self._until and result.failure and len(result.ranks) >= case.gpus):
            return False
        failure, metric = result.failure, METRICS[self._until]
        return all(
            getattr(rank.metrics, self._until) is not None
            and metric.is_known(
                [row.phase for row in rank.phases] + [failure.phase] * (rank.rank == failure.rank)
            )
            for rank in result.ranks
        )

    def show_range(self, stretches: Sequence[Sequence[str]]) -> None:
        """Says what is left to search, and about how long that will take."""
        launches = sum((len(each) - 2).bit_length() for each in stretches)
        minutes = (
            launches * median(probe.seconds for probe in self._search.probes if probe.seconds) / 60
        )
        ranges = ", ".join(f"{each[0][:10]}..{each[-1][:10]}" for each in stretches)
        count = sum(len(each) - 1 for each in stretches)
        if say := getattr(self._runner.watcher, "say", None):
            cost = f"about {wording.launches(launches)} and {math.ceil(minutes)} min"
            say(f"{count} {self._search.kind} left, in {ranges}: {cost}")


def read_revision(folder: Path) -> bool:
    """Whether the launch in this folder opened any file of the revision."""
    return any(trace.last(origins.EVENT) for trace in read_traces(folder / "events"))


def _failed_at(result: CaseResult, traces: Sequence[Trace]) -> LineRow | None:
    """A request that fails is in no allocation history, but it is in the traceback."""
    failure = result.failure
    if result.status != "oom" or not failure or not failure.requested_bytes:
        return None
    errors = (error for trace in traces for error in trace.all("error"))
    causes = (cause for error in errors for cause in error["chain"])
    frames: list[Any]
    frames = next((c["frames"] for c in causes if "out of memory" in c["message"].lower()), [])
    for file, line, function, source in reversed(frames):
        if not _PLUMBING.search(file):
            name = _TREE.sub("", file)
            size = failure.requested_bytes
            return LineRow(file=name, line=line, function=function, source=source, bytes=size)
    return None
