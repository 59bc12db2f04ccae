"""Makes phases of the calls with which an allocator puts its memory to sleep and wakes it."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import ModuleType
from typing import Any

from . import phase
from .recorder import guarded, recorder
from .wrapping import around


def mark_phases(owner: object, sleep: str, wake: str) -> None:
    """Make the two methods of these names the phases `sleep` and `wake`."""
    around(owner, sleep, functools.partial(_in_phase, "sleep"))
    around(owner, wake, functools.partial(_in_phase, "wake"))


def _in_phase(name: str, call: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    if recorder.phase == name:
        # The engine does more in this phase, which must not be mixed up with the mapping.
        recorder.sample("mapping_begin")
        result = call(*args, **kwargs)
        recorder.sample("mapping_end")
        return result
    with phase(name):
        return call(*args, **kwargs)


@guarded
def patch_memory_saver(package: ModuleType) -> None:
    """torch_memory_saver, which SGLang and several trainers use."""
    mark_phases(getattr(package, "TorchMemorySaver", None), "pause", "resume")
