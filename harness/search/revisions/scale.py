"""Turns trials into the levels that the search compares, and levels back into figures."""

from dataclasses import dataclass
from typing import Any

from harness.compare.rule import Place, figure_at, figures, ranks_of
from harness.metrics import METRICS
from harness.results.model import CaseResult
from harness.search.algorithms.levels import OOM, Sample
from harness.search.algorithms.steps import Span
from harness.search.revisions.launcher import RevisionResult

_EXPLAINED_BY = {"kv_cache_too_small": "kv_tokens", "pinned_host_oom": "pinned_host_bytes"}
#: Headroom this small, or a miss by this little, may go the other way next time.
_NEAR_BYTES = 32 << 20


def metric_behind(failed: CaseResult, passed: CaseResult) -> str | None:
    """The metric that shows how close a run is to failing in this way."""
    kind = failed.failure.kind if failed.failure else "device_oom"
    metric = _EXPLAINED_BY.get(kind, "min_headroom_bytes")
    return metric if read(passed, metric) is not None else None


def read(result: CaseResult, metric: str, place: Place | None = None) -> int | None:
    """The figure as the gate reads it: at one place, or else at the worst."""
    ranks = ranks_of(result)
    if place:
        return figure_at(ranks, metric, place)
    whole = (value for at, value in figures(ranks, metric).items() if not at.phase)
    return (min if METRICS[metric].lower_is_worse else max)(whole, default=None)


@dataclass(frozen=True)
class Scale:
    #: None tells only a pass from an OOM.
    metric: str | None
    #: Whether to repeat even an OOM that was not close.
    doubt_ooms: bool = False
    #: None follows the worst rank, which is the one that decides an OOM.
    place: Place | None = None

    def sample(self, trial: RevisionResult) -> Sample:
        """The launch as a level, at which more is worse."""
        result, failure = trial.result, trial.result.failure
        measured = trial.measured or result.status == "pass"
        if not trial.seen or not (measured or result.status == "oom"):
            return Sample(None)
        if not measured:
            asked, free = (failure.requested_bytes, failure.free_bytes) if failure else (None, None)
            close = asked is not None and free is not None and asked - free < _NEAR_BYTES
            return Sample(OOM, shaky=close or self.doubt_ooms)
        value = read(result, self.metric, self.place) if self.metric else 0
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
        return METRICS[self.metric].sign if self.metric else 1
