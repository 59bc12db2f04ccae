"""Applies each stand-in when the module that it patches is imported.

Python runs this at start-up in each emulated process, where the harness is not installed. Only the
table is loaded until then.
"""

from __future__ import annotations

import importlib.machinery
import importlib.util
import os
import sys

TYPE_CHECKING = False  # importing `typing` would slow every interpreter's start
if TYPE_CHECKING:
    from typing import Any

    from .vram_stand_ins import StandIn


class _StandInFinder:
    def __init__(self, table: tuple[StandIn, ...]) -> None:
        self._table = [row for row in table if row.patch]
        self._modules = {row.module for row in self._table}

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in self._modules:
            return None
        spec: Any = importlib.machinery.PathFinder.find_spec(name, path, target)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_patch(module: Any) -> None:
                execute(module)
                for row in self._table:
                    if row.module == name:
                        row.apply(module)

            spec.loader.exec_module = execute_and_patch
        return spec


def _run_next_hook() -> None:
    here = os.path.dirname(__file__)
    later = sys.path[sys.path.index(here) + 1 :] if here in sys.path else []
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", later)
    if spec and spec.loader:
        sys.modules["sitecustomize"] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


if __name__ == "sitecustomize":
    # Behind the other import hooks, so that the probe's see a module with its stand-ins in place.
    sys.meta_path.insert(
        sys.meta_path.index(importlib.machinery.PathFinder),
        _StandInFinder(importlib.import_module("vram_stand_ins.table").STAND_INS),
    )
    _run_next_hook()
