"""The table of stand-ins as the harness sees it, and which of them a workload used."""

from pathlib import Path

from harness.emulator.calls import unknown_calls
from harness.emulator.startup.vram_stand_ins import (
    COMPILES_VARIABLE,
    SHORTCUTS_VARIABLE,
    USED_SUFFIX,
)
from harness.emulator.startup.vram_stand_ins.table import STAND_INS

__all__ = [
    "COMPILES_VARIABLE",
    "SHORTCUTS_VARIABLE",
    "STAND_INS",
    "stand_in_notes",
    "used_stand_ins",
]


def used_stand_ins(report: Path | str) -> list[str]:
    """The names of those that were used by the processes that had this report, each once."""
    return unknown_calls(f"{report}{USED_SUFFIX}")


def stand_in_notes(names: list[str]) -> list[str]:
    """What the figures lack because these were used."""
    return [row.note for row in STAND_INS if row.note and row.name in names]
