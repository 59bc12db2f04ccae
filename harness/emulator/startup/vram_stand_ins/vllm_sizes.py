"""Lets starts with different CUDA-graph sizes replay one compile.

vLLM hashes the sizes with the rest of its configuration, though it compiles for a range of batches
and uses the sizes only afterwards. Some models do use them sooner, so their code is searched.
"""

from __future__ import annotations

import copy
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

#: In the names of the settings, and of the attributes that layers copy them to.
_NAMES = re.compile(rb"capture_size|cudagraph_size")


def hash_without(wanted: Callable[[], bool]) -> None:
    """Only for a launch whose cache is its own, and has one engine."""
    from vllm.config import CompilationConfig

    original = CompilationConfig.compute_hash

    def compute_hash(config: Any) -> Any:
        if wanted():
            config = copy.copy(config)
            config.cudagraph_capture_sizes, config.max_cudagraph_capture_size = [], 0
        return original(config)

    CompilationConfig.compute_hash = compute_hash


def of(model: Any) -> list[int]:
    return list(model.compilation_config.cudagraph_capture_sizes or ())


def bound_to(model: Any, compiled: Any) -> list[int] | None:
    """The sizes, if a layer's file, a traced file or one of vLLM's compiler passes names them."""
    modules = {kind.__module__ for layer in model.modules() for kind in type(layer).__mro__}
    modules |= {source.module for source in compiled.source_info().inlined_sources}
    files = [getattr(sys.modules.get(name), "__file__", None) for name in modules]
    files += Path(sys.modules["vllm.compilation"].__path__[0], "passes").rglob("*.py")
    named = any(_NAMES.search(Path(file).read_bytes()) for file in files if file)
    return of(model) if named else None
