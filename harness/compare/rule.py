"""The smallest change that counts."""

from harness.results.model import CaseResult, Metrics, Tolerance
from harness.units import MiB

#: Half of the 64 MiB that must be caught, and well above a driver's 2 MiB steps.
DEFAULT_BYTES = 32 * MiB
#: A few repeats understate the spread.
_NOISE_FACTOR = 2


def threshold(result: CaseResult, metric: str) -> int:
    return allowance(result.tolerances, metric, result.metrics, result.noise.get(metric, 0))


def allowance(
    tolerances: dict[str, Tolerance], metric: str, base: Metrics, noise: int, slack: int = 0
) -> int:
    """The largest of the absolute and relative tolerances and the noise, plus `slack` bytes."""
    own, shared = (tolerances.get(name, Tolerance()) for name in (metric, "default"))
    per_byte = 1.0
    if metric == "kv_tokens":
        per_byte = (base.kv_tokens or 0) / (base.kv_cache_bytes or float("inf"))
    absolute = (DEFAULT_BYTES if shared.absolute is None else shared.absolute) * per_byte
    if own.absolute is not None:
        absolute = own.absolute
    relative = (shared.relative or 0) if own.relative is None else own.relative
    largest = max(absolute, relative * abs(getattr(base, metric) or 0), _NOISE_FACTOR * noise)
    return int(largest + slack * per_byte)
