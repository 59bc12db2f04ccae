"""Lays a matrix's cases out by their parameters."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

from harness.report import wording
from harness.report.lifetime import leaks
from harness.report.summary import Entry
from harness.results.model import CaseResult

Key = tuple[str, ...]

_COLUMNS = 12
#: With more parameters than this, a table's headings crowd out its cells.
_AXES = 8
#: The least share of a table's cells that must hold a case.
_DENSITY = 0.3
#: Headroom, as a share of the card, at which a cell's shade changes.
_SHADES = (0.02, 0.05, 0.15)


@dataclass(frozen=True)
class CaseGrid:
    """With no `rows`, the cases are shown as a list of tiles."""

    title: str | None
    entries: list[Entry]
    row_axes: Key = ()
    column_axes: Key = ()
    rows: Sequence[Key] = ()
    columns: Sequence[Key] = ()
    cells: dict[tuple[Key, Key], list[Entry]] | None = None


def grids(entries: list[Entry]) -> list[CaseGrid]:
    groups: dict[str | None, list[Entry]] = defaultdict(list)
    for entry in entries:
        groups[entry.case.group].append(entry)
    return [_grid(title if len(groups) > 1 else None, each) for title, each in groups.items()]


def shade(case: CaseResult) -> str:
    """A CSS class: `room0` for the tightest fit, up to `room3`; `leaks`; or the status."""
    if case.status == "pass" and leaks(case):
        return "leaks"
    headroom = case.metrics.min_headroom_bytes
    if case.status != "pass" or headroom is None or not case.ranks:
        return case.status
    capacity = min(rank.capacity_bytes for rank in case.ranks)
    return f"room{sum(headroom >= step * capacity for step in _SHADES)}"


def _grid(title: str | None, entries: list[Entry]) -> CaseGrid:
    names = dict.fromkeys(name for entry in entries for name in entry.case.params)
    if len(entries) < 2:
        return CaseGrid(title, entries)
    values = {name: [_value(entry.case, name) for entry in entries] for name in names}
    axes = tuple(name for name in names if len(set(values[name])) > 1)
    if not 2 <= len(axes) <= _AXES:
        return CaseGrid(title, entries)

    def keys(chosen: Key) -> list[Key]:
        return list(zip(*(values[name] for name in chosen), strict=True))

    def rest(across: Key) -> Key:
        return tuple(name for name in axes if name not in across)

    def cost(across: Key) -> tuple[bool, int]:
        """Few empty cells first, then few rows. A column takes the room of about two rows."""
        width, height = len(set(keys(across))), len(set(keys(rest(across))))
        empty = max(width * height - len(entries), 0)
        return width > _COLUMNS, empty + height + 2 * width

    # On a tie the last axes go across, as they change fastest.
    choices = [c for count in (1, 2) if count < len(axes) for c in combinations(axes, count)]
    across = min(reversed(choices), key=cost)
    down = rest(across)
    cells: dict[tuple[Key, Key], list[Entry]] = defaultdict(list)
    for entry, row, column in zip(entries, keys(down), keys(across), strict=True):
        cells[row, column].append(entry)
    rows, columns = (list(dict.fromkeys(keys(side))) for side in (down, across))
    if len(entries) < _DENSITY * len(rows) * len(columns):
        return CaseGrid(title, entries)
    return CaseGrid(title, entries, down, across, rows, columns, dict(cells))


def _value(case: CaseResult, name: str) -> str:
    return wording.value(name, case.params.get(name))
