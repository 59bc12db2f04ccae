"""The figures that an engine logs about itself, as a witness that does not depend on our hooks."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from harness.units import GiB, MiB

#: They are logged while the engine starts, and a server's log has no end.
_READ_LIMIT = 16 * MiB
_SGLANG_WEIGHTS = re.compile(r"((?: [A-Z_]+\d+)*)\] Load weight end\..* mem usage=(\d+\.\d+) GB")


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
    tokens = re.findall(r"(?:(?<!CPU) KV cache size: |\] max_total_num_tokens=)(\d[\d,]*)\b", text)
    requests = re.findall(r"concurrency for (\d[\d,]*) tokens per request: (\d+\.\d+)x", text)
    return LoggedFigures(
        weights_bytes=[round(float(size) * GiB) for size in (*weights, *_sglang_weights(text))],
        kv_tokens=[_count(count) for count in tokens],
        concurrency=[(_count(length), float(times)) for length, times in requests],
    )


def _sglang_weights(text: str) -> list[float]:
    """Each rank's sum, since it logs a draft model on a line of its own."""
    sums: list[float] = []
    for start in text.split("server_args="):
        ranks: dict[str, float] = defaultdict(float)
        for rank, size in _SGLANG_WEIGHTS.findall(start):
            ranks[rank] += float(size)
        sums += ranks.values()
    return sums


def _count(text: str) -> int:
    return int(text.replace(",", ""))
