"""Holds off the garbage collector."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def without_collector() -> Iterator[None]:
    """For work that makes objects by the million, and no cycles.

    They would set off full collections, which double the time and move a workload's own.
    """
    if not gc.isenabled():  # Whoever disabled it, perhaps in another thread, will enable it.
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
