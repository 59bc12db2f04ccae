"""Tells the probe what the engine is doing. With no probe present, every mark does nothing."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

_probe: Any
try:
    import vram_probe as _probe  # type: ignore[no-redef,unused-ignore]
except ImportError:
    _probe = None


def phase(name: str) -> AbstractContextManager[object]:
    return _probe.phase(name) if _probe else nullcontext()


def graph(size: int) -> AbstractContextManager[object]:
    return _probe.graph(size, "full") if _probe else nullcontext()


def round() -> AbstractContextManager[object]:
    return _probe.round() if _probe else nullcontext()


def report(**figures: int) -> None:
    if _probe:
        _probe.report(**figures)


def hold() -> None:
    """Keep the engine's memory while later instances start on the same GPU."""
    if _probe:
        _probe.hold()
