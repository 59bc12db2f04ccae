"""The table of metrics. Budgets, tolerances, the gate, searches and reports all follow it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import BaseModel

from harness.units import MiB, format_size

#: Half of the 64 MiB that must be caught, and well above a driver's 2 MiB steps.
DEFAULT_BYTES = 32 * MiB
#: A gigabyte in 65,000 requests. A few logged scalars stay below it.
_LEAK_BYTES = 16 * 1024


@dataclass(frozen=True)
class Metric:
    """How one metric is judged and shown."""

    label: str
    #: Its place in reports, or None to leave it out of them.
    column: int | None = None
    #: Its short label in the terminal's tables, or None to leave it out of those.
    heading: str | None = None
    unit: Literal["bytes", "tokens", "count"] = "bytes"
    #: This also decides whether a case shows its lowest rank or its highest.
    lower_is_worse: bool = False
    #: An engine turns what it saves into KV cache, so there its peaks say nothing.
    gated: Literal["always", "without_kv_cache", "never"] = "always"
    #: The change that does not count, in bytes. Tokens are priced by the KV cache.
    tolerance: int = DEFAULT_BYTES
    #: The phase after which the engine reports it. A later failure does not cut it short.
    reported_in: str | None = None
    #: A rank that passed without this figure had none of it.
    absent_is_zero: bool = False
    #: Each phase is judged too, so that growth cannot hide under another phase's peak.
    by_phase: bool = False
    #: The phase after which it no longer changes. At `serve`, all that have one are known.
    final_after: str | None = None
    #: It is a rate, so a tolerance or a margin that is meant for sizes would hide it.
    per_round: bool = False

    def is_known(self, phases: Sequence[str]) -> bool:
        """Whether a rank that has entered these phases, in order, has finished measuring it."""
        passed = self.final_after in phases and phases[-1] != self.final_after
        return bool(self.final_after) and (passed or "serve" in phases)

    @property
    def sign(self) -> int:
        """The factor that makes more of it worse."""
        return -1 if self.lower_is_worse else 1


Figure = int | None


class Metrics(BaseModel):
    """A figure that was not measured is None. Baseline files keep this order, so add at the end."""

    peak_allocated_bytes: Annotated[
        Figure, Metric("Peak allocated", 7, "alloc.", gated="without_kv_cache", by_phase=True)
    ] = None
    peak_reserved_bytes: Annotated[
        Figure, Metric("Peak reserved", 8, "reserved", gated="without_kv_cache")
    ] = None
    non_torch_bytes: Annotated[Figure, Metric("Non-torch", 6, "non-torch")] = None
    peak_device_bytes: Annotated[Figure, Metric("Peak device", gated="without_kv_cache")] = None
    min_headroom_bytes: Annotated[
        Figure, Metric("Headroom", 0, "headroom", lower_is_worse=True, by_phase=True)
    ] = None
    min_free_bytes: Annotated[Figure, Metric("Free", lower_is_worse=True, gated="never")] = None
    graph_bytes: Annotated[
        Figure, Metric("Graphs", 5, "graphs", absent_is_zero=True, final_after="capture")
    ] = None
    weights_bytes: Annotated[
        Figure, Metric("Weights", 1, "weights", reported_in="load", final_after="load")
    ] = None
    activation_peak_bytes: Annotated[
        Figure, Metric("Activations", 4, "activ.", reported_in="profile", final_after="profile")
    ] = None
    kv_cache_bytes: Annotated[
        Figure,
        Metric("KV cache", 2, "KV", gated="never", reported_in="kv_cache", final_after="serve"),
    ] = None
    kv_tokens: Annotated[
        Figure,
        Metric(
            "KV tokens",
            3,
            unit="tokens",
            lower_is_worse=True,
            reported_in="kv_cache",
            final_after="serve",
        ),
    ] = None
    pinned_host_bytes: Annotated[Figure, Metric("Pinned host", 9, absent_is_zero=True)] = None
    caught_ooms: Annotated[Figure, Metric("Caught OOMs", unit="count", tolerance=0)] = None
    oom_deaths: Annotated[Figure, Metric("Deaths by OOM", unit="count", tolerance=0)] = None
    final_allocated_bytes: Annotated[
        Figure, Metric("Allocated at the end", gated="without_kv_cache", by_phase=True)
    ] = None
    leak_bytes: Annotated[
        Figure, Metric("Leak per round", 10, tolerance=_LEAK_BYTES, per_round=True)
    ] = None
    retained_bytes: Annotated[Figure, Metric("Retained", 11)] = None
    asleep_bytes: Annotated[Figure, Metric("Asleep", 12)] = None

    @classmethod
    def worst(cls, ranks: Sequence["Metrics"]) -> "Metrics":
        """Each metric at the rank where it is worst, never a sum."""
        worst = {}
        for name in METRICS:
            values = [value for rank in ranks if (value := getattr(rank, name)) is not None]
            worst[name] = (min if name in LOWER_IS_WORSE else max)(values, default=None)
        return cls(**worst)


#: By name, in the order of reports.
METRICS: dict[str, Metric] = dict(
    sorted(
        ((name, field.metadata[0]) for name, field in Metrics.model_fields.items()),
        key=lambda row: (row[1].column is None, row[1].column),
    )
)
LOWER_IS_WORSE = frozenset(name for name, metric in METRICS.items() if metric.lower_is_worse)


def format_metric(metric: str, value: int) -> str:
    """A figure in its metric's unit."""
    return (
        format_size(value)
        if metric in METRICS and METRICS[metric].unit == "bytes"
        else f"{value:,}"
    )
