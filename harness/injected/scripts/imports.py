"""Keeps the garbage collector off an engine's modules."""

from __future__ import annotations

import ctypes
import gc
from collections.abc import Iterator
from contextlib import contextmanager

from vram_probe.collector import without_collector


@contextmanager
def frozen_imports() -> Iterator[None]:
    """Collects nothing inside, and hides all that exists by the end from later collections.

    An engine collects in full a dozen times while it starts, and most of what it would scan is
    code. `gc.freeze()` would not last, since vLLM unfreezes. Make no engine inside: it could never
    be freed.
    """
    with without_collector():
        yield
        objects = gc.get_objects()
        # CPython cannot free an object that it no longer tracks, so these live until the end.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(objects))
        untrack = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(
            ("PyObject_GC_UnTrack", ctypes.pythonapi)
        )
        for address in (id(objects), *map(id, objects)):
            untrack(address)
    # Python collects in full when the heap has grown by a quarter. Keep about that pace.
    young, middle, old = gc.get_threshold()
    gc.set_threshold(young, middle, max(old, len(objects) // 4 // max(young * middle, 1)))
