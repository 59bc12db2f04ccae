"""Checks out or installs each revision that a bisect wants, for the `Launcher` to run."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from harness.cache import key_of
from harness.injected.probe import origins
from harness.matrix import Case
from harness.measure.events import Trace, read_traces
from harness.results.changes import LineRow
from harness.results.failure import Failure
from harness.results.model import CaseResult, RevisionBisect
from harness.run.runner import Runner
from harness.search.launcher import Launcher, Overrides
from harness.search.revisions.history import History, Unusable, labelled
from harness.workloads.planner import Planner

#: A file in a launch's folder, so that a resumed bisect knows it too.
_HANDED_OVER = "handed-over"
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


class RevisionLauncher:
    def __init__(
        self, runner: Runner, history: History, case: Case, search: RevisionBisect
    ) -> None:
        self._runner = runner
        self._history = history
        self._case = case
        self._search = search
        self._launcher = Launcher(runner, case, search, None)
        self._attempts: dict[str, dict[int, RevisionResult]] = defaultdict(dict)

    def run(
        self, points: Sequence[tuple[str, int]], setting: Overrides, width: int
    ) -> list[RevisionResult]:
        """Each point is a revision and the number of its attempt."""
        case, history = self._case.with_params(setting), self._history
        planner = self._runner.planner
        same = (
            case.params,
            case.workload,
            case.base,
            planner.python,
            planner.machine,
            history.identity,
        )

        def start(point: Overrides, attempt: int) -> tuple[CaseResult, bool]:
            revision = point["revision"]
            trial, launched = self._measure(case, revision, key_of(same, revision, attempt))
            self._attempts[key_of(revision, dict(setting))][attempt] = trial
            return trial.result, launched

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

    def _measure(self, case: Case, revision: str, key: str) -> tuple[RevisionResult, bool]:
        folder, runner = self._runner.folder, self._runner
        if saved := runner.reusable(case, key):
            return self._read(saved), False
        log = folder.start_case(f"build-{revision[:10]}:{key}", probe=True) / "logs" / "build.log"
        try:
            with self._history.prepare(revision, case, log, runner.is_cancelled) as ready:
                planner = _Keyed(**vars(ready.planner), key=key)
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
        return self._read(result), True

    def _read(self, result: CaseResult) -> RevisionResult:
        folder = self._runner.folder.path / str(result.folder)
        traces = read_traces(folder / "events")
        seen = (folder / _HANDED_OVER).exists() or any(t.last(origins.EVENT) for t in traces)
        return RevisionResult(result, seen, _failed_at(result, traces))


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
