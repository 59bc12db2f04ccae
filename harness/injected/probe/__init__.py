"""The probe: measures from inside a workload, whose interpreter has no harness.

Workloads see this package as `vram_probe`, so it uses only relative imports, the standard
library, torch and NVML. The functions here let an engine say what it is doing. All are optional.
"""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from .protocol import HOLD_VARIABLE, NAME_VARIABLE, RELEASE_FILE
from .recorder import guarded, recorder
from .rounds import own_round

__all__ = ["graph", "hold", "phase", "report", "round"]


@contextmanager
def phase(name: str) -> Iterator[None]:
    """Attribute memory to a phase, such as `load`, `capture`, `serve` or `shutdown`."""
    outer = recorder.phase
    recorder.enter_phase(str(name))
    try:
        yield
    except Exception as error:
        recorder.error(error, fatal=False)
        raise
    finally:
        recorder.enter_phase(outer)


@contextmanager
def graph(size: int | None, mode: str | None = None) -> Iterator[None]:
    """Count the CUDA graphs captured in this block as one row."""
    outer = recorder.label
    recorder.label = (size and int(size), mode and str(mode))
    try:
        yield
    except Exception as error:
        recorder.error(error, fatal=False)
        raise
    finally:
        recorder.label = outer


def round() -> AbstractContextManager[None]:
    """Count this block as one round of work that repeats, such as a request, to find leaks."""
    return own_round()


@guarded
def report(**figures: float | None) -> None:
    """Record figures that only the engine can define, such as `kv_tokens`."""
    recorder.note("report", figures={k: v if v is None else int(v) for k, v in figures.items()})


def hold() -> None:
    """Let the next instance start on this GPU, and stay alive until the last one is done."""
    if folder := os.environ.get(HOLD_VARIABLE):
        Path(folder, os.environ[NAME_VARIABLE]).touch()
        while not Path(folder, RELEASE_FILE).exists():
            time.sleep(0.05)
