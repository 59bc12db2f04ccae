"""Two ways to stand in front of a function, both of which pass over one that is missing."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any


def around(owner: object, name: str, wrapper: Callable[..., Any]) -> bool:
    """Call `wrapper(original, *arguments)` in its place. False if this version lacks it."""
    original = getattr(owner, name, None)
    if original is None:
        return False

    @functools.wraps(original)
    def patched(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    setattr(owner, name, patched)
    return True


def before(owner: object, name: str, action: Callable[..., object]) -> bool:
    def wrapper(call: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        action(*args, **kwargs)
        return call(*args, **kwargs)

    return around(owner, name, wrapper)
