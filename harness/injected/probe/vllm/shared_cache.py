"""Makes a compile cache safe for launches to share. vLLM neither locks it nor checks it."""

from __future__ import annotations

import ast
import os
import shutil
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from types import ModuleType
from typing import Any

from ..protocol import SHARED_CACHE_VARIABLE
from ..recorder import guarded
from ..wrapping import around

#: vLLM's list of the pieces in a folder.
_INDEX = "vllm_compile_cache.py"
#: Lies in a folder that is being filled, or whose filling failed.
_UNFINISHED = "unfinished"


@guarded
def patch_backend(module: ModuleType) -> None:
    if os.environ.get(SHARED_CACHE_VARIABLE) and hasattr(module, "CompilerManager"):
        around(module.VllmBackend, "__call__", _compile)
        around(module.CompilerManager, "initialize_cache", _open)
        around(module.CompilerManager, "load", _load)
        around(module.CompilerManager, "save_to_file", _save)


class _Folder:
    """One rank's part of the cache."""

    def __init__(self, path: str) -> None:
        from filelock import FileLock  # PyTorch requires it.

        self.path = Path(path)
        self.lock = FileLock(f"{path}.lock")

    def is_whole(self) -> bool:
        try:
            ast.literal_eval((self.path / _INDEX).read_text())
        except FileNotFoundError:
            pass
        except (SyntaxError, ValueError):
            return False
        return not (self.path / _UNFINISHED).exists()


def _compile(call: Callable[..., Any], backend: Any, *args: Any, **kwargs: Any) -> Any:
    """The lock is let go before the first run, in which ranks wait for each other."""
    manager = backend.compiler_manager
    with ExitStack() as manager._vram_held:
        result = call(backend, *args, **kwargs)
        if folder := getattr(manager, "_vram_folder", None):
            manager.save_to_file()  # Older releases wait until after that run.
            (folder.path / _UNFINISHED).unlink()
    return result


def _open(call: Callable[..., Any], manager: Any, cache_dir: str, *args: Any, **kwargs: Any) -> Any:
    if hasattr(manager, "_vram_held"):
        folder = manager._vram_folder = _Folder(cache_dir)
        manager._vram_held.enter_context(folder.lock)
        if not folder.is_whole():
            print(f"[vram-harness] Rebuilding the damaged compile cache in {cache_dir}.")
            for entry in folder.path.iterdir():
                shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
        (folder.path / _UNFINISHED).touch()
    return call(manager, cache_dir, *args, **kwargs)


def _load(call: Callable[..., Any], manager: Any, *args: Any, **kwargs: Any) -> Any:
    """None has vLLM compile the piece."""
    try:
        return call(manager, *args, **kwargs)
    except Exception as error:
        if not hasattr(manager, "_vram_folder") or "out of memory" in str(error):
            raise
        print(f"[vram-harness] A cached piece does not load, so it is compiled: {error!r}")
        return None


def _save(call: Callable[..., Any], manager: Any) -> Any:
    with manager._vram_folder.lock if hasattr(manager, "_vram_folder") else ExitStack():
        return call(manager)
