"""Stand-ins for what a preloaded library cannot reach in other people's packages.

`table` lists them, and each package's patches are in the module of its name. This runs in the
workload's interpreter, so it imports nothing of the harness, and works on Python 3.9.
"""

from __future__ import annotations

import importlib
import os

TYPE_CHECKING = False  # importing `typing` would slow every interpreter's start
if TYPE_CHECKING:
    from types import ModuleType

#: Added to $VRAM_EMULATOR_REPORT, it names the file that lists the stand-ins that were used.
USED_SUFFIX = ".stand-ins"
#: The folder that keeps compiles for later starts. Without it, none is replayed.
COMPILES_VARIABLE = "VRAM_EMULATOR_COMPILES"
#: At 0, each start imports and compiles in full.
SHORTCUTS_VARIABLE = "VRAM_EMULATOR_SHORTCUTS"


class StandIn:
    """A row of the table.

    `patch` is `MODULE.FUNCTION` in this package. It is empty where `module` is a library or a
    program, whose stand-in is in native/ or programs/.
    """

    def __init__(self, name: str, module: str, patch: str, reason: str, note: str = "") -> None:
        self.name = name
        self.module = module
        self.patch = patch
        self.reason = reason
        #: What the figures lack where it was used. The result then carries this as a note.
        self.note = note
        self._reported = False

    def apply(self, module: ModuleType) -> None:
        """Calls the patch with the imported module, and with `used` for it to call at each use."""
        file, _, function = self.patch.partition(".")
        patch = getattr(importlib.import_module(f".{file}", __name__), function)
        try:  # noqa: SIM105 (contextlib would slow every interpreter's start)
            patch(module, self.used)
        except AttributeError:  # A release without what it replaces has no need of it.
            pass

    def used(self) -> None:
        """Names it in the case's result."""
        if not self._reported:
            self._reported = True
            report_use(self.name)


def takes_shortcuts() -> bool:
    return os.environ.get(SHORTCUTS_VARIABLE) != "0"


def report_use(name: str) -> None:
    """Adds a row's name to those that the case used."""
    if report := os.environ.get("VRAM_EMULATOR_REPORT"):
        try:
            with open(report + USED_SUFFIX, "a") as file:
                file.write(f"{name}\n")
        except OSError:  # A process may outlive its case's folder.
            pass
