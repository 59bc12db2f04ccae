"""During a bisect: import the revision under test, and say whether anything of it was read."""

from __future__ import annotations

import json
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any

from .recorder import guarded, recorder

#: JSON. `homes`: the folder to import each top-level name from. `moved`: the user's own tree and
#: its stand-in, or null. `watched`: paths that belong to the revision.
VARIABLE = "VRAM_PROBE_ORIGINS"
EVENT = "revision_read"
_PATHS = (str, bytes, os.PathLike)


@guarded
def install() -> None:
    if order := json.loads(os.environ.get(VARIABLE) or "null"):
        sys.meta_path.insert(0, _Finder(order["homes"], order["moved"]))
        _watch(tuple(order["watched"]))


class _Finder:
    """PYTHONPATH alone loses to the script's folder, `sys.path.insert` and some editable hooks."""

    def __init__(self, homes: dict[str, str], moved: list[str] | None) -> None:
        self._homes = homes
        self._moved = moved

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if path is not None or name in getattr(sys, "stdlib_module_names", ()):
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (each.find_spec(name, None, target) for each in later if hasattr(each, "find_spec"))
        spec = next(filter(None, specs), None)
        if spec and not spec.has_location and (parts := spec.submodule_search_locations):
            moved = [self._twin(part) or part for part in parts]  # A namespace package.
            if moved != list(parts):
                spec.submodule_search_locations = moved
        home = self._home(name, spec) if spec and spec.has_location else None
        return (PathFinder.find_spec(name, [home]) if home else None) or spec

    def _home(self, name: str, spec: ModuleSpec) -> str | None:
        file = os.path.realpath(spec.origin or "")
        if twin := self._twin(file):
            is_package = spec.submodule_search_locations is not None
            return os.path.dirname(os.path.dirname(twin) if is_package else twin)
        # A script's own utils.py is no copy of the project's.
        beside_script = os.path.dirname(file) == os.path.dirname(os.path.realpath(sys.argv[0]))
        return None if beside_script else self._homes.get(name)

    def _twin(self, path: str) -> str | None:
        path = os.path.realpath(path)
        if not self._moved or not path.startswith(self._moved[0] + os.sep):
            return None
        twin = self._moved[1] + path[len(self._moved[0]) :]
        return twin if os.path.exists(twin) else None


def _watch(watched: tuple[str, ...]) -> None:
    pending = True

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        nonlocal pending
        if pending and event == "open" and isinstance(arguments[0], _PATHS):
            try:
                file = os.path.abspath(os.fsdecode(arguments[0]))
            except OSError:  # The working folder is gone.
                return
            if file.startswith(watched):
                pending = False
                recorder.note(EVENT, file=file)

    sys.addaudithook(audit)
