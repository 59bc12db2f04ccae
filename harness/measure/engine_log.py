"""The figures that vLLM logs about itself, as a witness that does not depend on our hooks."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from harness.units import GiB, MiB

#: They are logged while the engine starts, and a server's log has no end.
_READ_LIMIT = 16 * MiB


@dataclass(frozen=True)
class LoggedFigures:
    """Every value in one log, which may hold several ranks and engines."""

    weights_bytes: list[int] = field(default_factory=list)
    kv_tokens: list[int] = field(default_factory=list)
    #: The greatest length of a request, and how many such requests the cache holds.
    concurrency: list[tuple[int, float]] = field(default_factory=list)


def read_logged_figures(log: Path) -> LoggedFigures:
    try:
        with log.open(encoding="utf-8", errors="replace") as stream:
            text = stream.read(_READ_LIMIT)
    except OSError:
        return LoggedFigures()
    weights = re.findall(r"Model loading took (\d+\.\d+) GiB", text)
    tokens = re.findall(r"(?<!CPU) KV cache size: (\d[\d,]*) tokens", text)
    requests = re.findall(r"concurrency for (\d[\d,]*) tokens per request: (\d+\.\d+)x", text)
    return LoggedFigures(
        weights_bytes=[round(float(size) * GiB) for size in weights],
        kv_tokens=[_count(count) for count in tokens],
        concurrency=[(_count(length), float(times)) for length, times in requests],
    )


def _count(text: str) -> int:
    return int(text.replace(",", ""))
