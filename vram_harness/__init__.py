"""The ways in that cannot rely on the name `harness`, since a user's project may have it too.

The project's module wins wherever the project's code runs. Our own processes take the name.
"""

import importlib.util
import sys
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

#: Whether this process is one of ours.
claimed = False


def other_harness() -> ModuleSpec | None:
    """The `harness` that Python would find if we were not installed."""
    path = [entry for entry in sys.path if not Path(entry, "harness/pytest_plugin").is_dir()]
    spec = PathFinder.find_spec("harness", path)
    # A mere folder of that name is no module, and neither is a clone of this project.
    folders = spec.submodule_search_locations if spec and not spec.origin else None
    if folders and not any(_has_code(Path(folder)) for folder in folders):
        spec = None
    editable = sys.meta_path[sys.meta_path.index(PathFinder) + 1 :]
    found = (each.find_spec("harness", None) for each in editable if hasattr(each, "find_spec"))
    return spec or next(filter(None, found), None)


def _has_code(folder: Path) -> bool:
    return not (folder / __name__).is_dir() and any(folder.rglob("*.py"))


def install(spec: ModuleSpec | None) -> None:
    """Makes `import harness` give this module."""
    assert spec
    sys.modules["harness"] = module = importlib.util.module_from_spec(spec)
    if spec.loader:
        spec.loader.exec_module(module)


def claim() -> None:
    """Makes `import harness` give ours, whatever is on the path."""
    global claimed
    claimed, home = True, Path(__file__).parent.with_name("harness") / "__init__.py"
    if "harness.moves" not in sys.modules:
        install(importlib.util.spec_from_file_location("harness", home))


def python(code: str) -> list[str]:
    """A command that runs the code in a new process of ours."""
    return [sys.executable, "-c", f"import vram_harness; vram_harness.claim()\n{code}"]


def main() -> None:
    """The `vram-harness` command."""
    claim()
    importlib.import_module("harness.cli").main()
