"""Turns trials into the levels that the search compares, and levels back into figures."""

from dataclasses import dataclass
from typing import Any

from harness.results.model import LOWER_IS_WORSE, CaseResult
from harness.search.algorithms.levels import OOM, Sample
from harness.search.algorithms.steps import Span
from harness.search.revisions.launcher import RevisionResult

#: A run that measured the GPU and found none of these has none.
_ZERO_IF_ABSENT = ("graph_bytes", "pinned_host_bytes")
_EXPLAINED_BY = {"kv_cache_too_small": "kv_tokens", "pinned_host_oom": "pinned_host_bytes"}
#: Headroom this small, or a miss by this little, may go the other way next time.
_NEAR_BYTES = 32 << 20


def metric_behind(failed: CaseResult, passed: CaseResult) -> str | None:
    """The metric that shows how close a run is to failing in this way."""
    kind = failed.failure.kind if failed.failure else "device_oom"
    metric = _EXPLAINED_BY.get(kind, "min_headroom_bytes")
    return metric if read(passed, metric) is not None else None


def read(result: CaseResult, metric: str) -> int | None:
    value: int | None = getattr(result.metrics, metric)
    return 0 if value is None and result.ranks and metric in _ZERO_IF_ABSENT else value


@dataclass(frozen=True)
class Scale:
    #: None tells only a pass from an OOM.
    metric: str | None
    #: Whether to repeat even an OOM that was not close.
    doubt_ooms: bool = False

    def sample(self, trial: RevisionResult) -> Sample:
        result, failure = trial.result, trial.result.failure
        if not trial.seen or result.status not in ("pass", "oom"):
            return Sample(None)
        if result.status == "oom":
            asked, free = (failure.requested_bytes, failure.free_bytes) if failure else (None, None)
            close = asked is not None and free is not None and asked - free < _NEAR_BYTES
            return Sample(OOM, shaky=close or self.doubt_ooms)
        value = read(result, self.metric) if self.metric else 0
        headroom = result.metrics.min_headroom_bytes
        shaky = headroom is not None and headroom < _NEAR_BYTES
        return Sample(None if value is None else self._sign * value, shaky)

    def shift(self, span: Span) -> dict[str, Any]:
        """The figures of a `Shift`."""
        before, after = (self.figure(level) for level in (span.before, span.after))
        delta = None if before is None or after is None else after - before
        return {"before": before, "after": after, "delta": delta, "worse": span.change > 0}

    def figure(self, level: float) -> int | None:
        return None if level == OOM or not self.metric else self._sign * int(level)

    @property
    def _sign(self) -> int:
        return -1 if self.metric in LOWER_IS_WORSE else 1
