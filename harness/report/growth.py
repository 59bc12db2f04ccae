"""Why it grew, for a terminal."""

from rich.table import Table

from harness.report.terminal import text
from harness.results.changes import GraphGrowth, Growth
from harness.units import format_size

_LINES = 5


def growth_block(growth: Growth) -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="dim", no_wrap=True)
    grid.add_column(overflow="fold")
    if growth.phases:
        phases = (f"{row.phase} +{format_size(row.bytes)}" for row in growth.phases)
        grid.add_row("phases", text(", ".join(phases)))
    if growth.graphs:
        grid.add_row("graphs", text(", ".join(map(graph_words, growth.graphs))))
    for position, row in enumerate(growth.lines[:_LINES]):
        place = f"+{format_size(row.bytes)}  {row.file}:{row.line} in {row.function}"
        grid.add_row("" if position else "lines", text(place))
        grid.add_row("", text(f"    {row.source}", "dim"))
    return grid


def graph_words(row: GraphGrowth) -> str:
    name = "of unknown size" if row.size is None else f"size {row.size}"
    return f"{name}{f' ({row.mode})' if row.mode else ''} +{format_size(row.bytes)}"
