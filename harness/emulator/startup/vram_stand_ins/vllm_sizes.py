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
_NAMES = re.compile(rb"capture_size|cudagraph_size|cudagraph_capture_(token|request)")


def hash_without(wanted: Callable[[], bool]) -> None:
    """Only for a launch whose cache is its own, and has one engine."""
    from vllm.config import CompilationConfig

    method = "compute_hash" if hasattr(CompilationConfig, "compute_hash") else "compile_factors"
    original = getattr(CompilationConfig, method)

    def without_sizes(config: Any) -> Any:
        if wanted():
            config = copy.copy(config)
            vars(config).update(dict.fromkeys(_settings(config)))
        return original(config)

    setattr(CompilationConfig, method, without_sizes)


def of(model: Any) -> str:
    return repr(_settings(model.compilation_config))


def _settings(config: Any) -> dict[str, object]:
    return {name: value for name, value in vars(config).items() if _NAMES.search(name.encode())}


def bound_to(model: Any, compiled: Any) -> str | None:
    """The sizes, if a layer's file, a traced file or one of vLLM's compiler passes names them."""
    modules = {kind.__module__ for layer in model.modules() for kind in type(layer).__mro__}
    modules |= {source.module for source in compiled.source_info().inlined_sources}
    files = [getattr(sys.modules.get(name), "__file__", None) for name in modules]
    files += Path(sys.modules["vllm.compilation"].__path__[0], "passes").rglob("*.py")
    named = any(_NAMES.search(Path(file).read_bytes()) for file in files if file)
    return of(model) if named else None
