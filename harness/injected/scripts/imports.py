"""Keeps the garbage collector off an engine's modules."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def frozen_imports() -> Iterator[None]:
    """Collects nothing inside, and leaves all that exists by the end out of later collections.

    An engine collects in full a dozen times while it starts, and most of what it would scan is
    code. Make no engine inside, since its objects must stay collectable.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
