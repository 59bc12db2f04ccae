"""Has a loaded model tune the same kernels in its first run as the compiled one did.

Tuning takes memory. Left alone, Inductor goes by its cache and by which pieces share a kernel.
"""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch


@contextmanager
def watch() -> Iterator[list[str]]:
    """Lists the kernels that are tuned inside."""
    original, names = _tuner().autotune_to_one_config, []

    def tune(kernel: Any, *arguments: Any, **options: Any) -> None:
        names.append(_name(kernel))
        original(kernel, *arguments, **options)

    with patch.object(_tuner(), "autotune_to_one_config", tune):
        yield names


@contextmanager
def only(names: list[str]) -> Iterator[None]:
    """Inside, other kernels take their first config. No config's time means anything here."""
    original, due = _tuner().autotune_to_one_config, Counter(names)

    def tune(kernel: Any, *arguments: Any, **options: Any) -> None:
        due[_name(kernel)] -= 1
        if due[_name(kernel)] < 0:
            del kernel.launchers[1:]
        else:
            original(kernel, *arguments, **options)

    with patch.object(_tuner(), "autotune_to_one_config", tune):
        yield


@contextmanager
def forgetting() -> Iterator[None]:
    """Kernels that are loaded inside do not use the cache of the launch that compiled them."""

    def recheck(kernel: Any, *arguments: Any, **options: Any) -> None:
        kernel.save_cache_hook = None

    with patch.object(_tuner(), "recheck_autotune_cache", recheck):
        yield


def _name(kernel: Any) -> str:
    """Its file is named by a hash of its source."""
    return os.path.basename(kernel.filename or "")


def _tuner() -> Any:
    from torch._inductor.runtime.triton_heuristics import CachingAutotuner

    return CachingAutotuner
