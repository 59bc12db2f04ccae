"""Launches the revisions of one bisect, each attempt once, and keeps the record of them."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from harness.injected.probe import origins
from harness.matrix import Case
from harness.measure.events import Trace, read_traces
from harness.results.changes import LineRow
from harness.results.failure import Failure
from harness.results.model import CaseResult, Probe, RevisionBisect
from harness.run.runner import Runner
from harness.search.revisions.history import History, Unusable, labelled
from harness.workloads.planner import Planner

Overrides = Mapping[str, Any]
_COPIED = ("status", "marginal", "failure", "metrics", "seconds", "folder")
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
        self._saved = runner.folder.finished()
        self._trials: dict[str, RevisionResult] = {}
        self._attempts: dict[tuple[str, str], list[RevisionResult]] = {}

    def run(
        self, points: Sequence[tuple[str, int]], setting: Overrides, width: int
    ) -> list[RevisionResult]:
        """Each point is a revision and the number of its attempt."""
        case = self._case.with_params(setting)
        keys = [self._key(case, *point) for point in points]
        new = {key: at for key, at in zip(keys, points, strict=True) if key not in self._trials}
        launched: set[str] = set()

        def measure(key: str, revision: str) -> None:
            self._trials[key], cost = self._measure(case, revision, key)
            launched.update([key] * cost)

        try:
            self._runner.together([partial(measure, k, at[0]) for k, at in new.items()], width)
        finally:
            self._search.launches += len(launched)
            for key, (revision, attempt) in new.items():
                if trial := self._trials.get(key):
                    self._record(trial, revision, attempt, setting, reused=key in self._saved)
        return [self._trials[key] for key in keys]

    def attempts(self, revision: str, setting: Overrides) -> list[RevisionResult]:
        return self._attempts[revision, json.dumps(dict(setting))]

    def _key(self, case: Case, revision: str, attempt: int) -> str:
        planner = self._runner.planner
        what = (case.params, case.workload, case.base, planner.python, self._history.identity)
        return hashlib.sha256(repr((what, revision, attempt)).encode()).hexdigest()[:16]

    def _measure(self, case: Case, revision: str, key: str) -> tuple[RevisionResult, bool]:
        folder, runner = self._runner.folder, self._runner
        if saved := self._saved.get(key):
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

    def _record(
        self, trial: RevisionResult, revision: str, attempt: int, setting: Overrides, reused: bool
    ) -> None:
        search, line = self._search, self._history.line
        self._attempts.setdefault((revision, json.dumps(dict(setting))), []).append(trial)
        copied = {name: getattr(trial.result, name) for name in _COPIED}
        params = {**setting, "revision": revision}
        search.probes.append(Probe(params=params, attempt=attempt, reused=reused, **copied))
        if all(known.revision != revision for known in search.revisions):
            described = self._history.describe(revision)
            described.position = line.index(revision) if revision in line else None
            search.revisions.append(described)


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
