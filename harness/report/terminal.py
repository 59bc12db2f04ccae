"""Results for a person, in 100 columns."""

import re
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import IO

from rich import box
from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from harness.metrics import METRICS, Metrics
from harness.report import cards, wording
from harness.report.lifetime import Fact, detail_facts, leaks, lifetime_facts, line_facts
from harness.results.failure import Failure
from harness.results.model import CaseResult, RankResult, Run
from harness.units import GiB, MiB, format_size

WIDTH = 100
_ROW_LIMIT = 24
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_PARTS = {name: metric.heading for name, metric in METRICS.items() if metric.heading}


def console(file: IO[str] | None = None, stderr: bool = False) -> Console:
    """Nothing printed here is read as markup, so users' text stays text."""
    made = Console(file=file, stderr=stderr, markup=False, emoji=False, highlight=False)
    if not made.is_terminal:
        made.width = WIDTH
    return made


def text(value: object, style: str = "") -> Text:
    """Text from a user or a workload, with no power to move the cursor or change colours."""
    return Text(_CONTROL.sub(lambda match: repr(match[0])[1:-1], str(value)), style)


def status_of(case: CaseResult) -> Text:
    doubt = "?" if case.marginal else ""
    if case.findings:
        word = case.status.upper() if case.status != case.expected else "FLAGGED"
        return Text(word + doubt, "bold red")
    if case.inconclusive:
        return Text(f"{case.status}?", "yellow")
    if case.status == "pass" and leaks(case):
        return Text("leaks" + doubt, "yellow")
    return Text(
        case.status + doubt, {"pass": "green", "skipped": "yellow"}.get(case.status, "cyan")
    )


def print_run(out: Console, run: Run, detail: bool = False) -> None:
    out.print(text(f"{run.name} on {wording.hardware(run)}", "bold"))
    out.print(case_table(run.cases))
    # A note that many cases share would bury the few that need a look.
    counts = Counter(note for case in run.cases for note in case.notes)
    common = {note: count for note, count in counts.items() if count > 2}
    for case in run.cases:
        own = case.model_copy(update={"notes": [n for n in case.notes if n not in common]})
        if parts := list(case_details(own, detail)):
            out.print()
            out.print(text(case.id, "bold"))
            out.print(Padding(Group(*parts), (0, 0, 0, 2), expand=False))
    out.print()
    for note, count in common.items():
        out.print(text(f"{count} cases: {note}", "yellow"))
    if stand_ins := sorted({name for case in run.cases for name in case.stand_ins}):
        out.print(text(f"The emulator's stand-ins were used: {', '.join(stand_ins)}.", "dim"))
    if compared := cards.card_table(run):
        out.print(_card_table(compared), text(" ".join(compared.key), "dim"), "", sep="\n")
    elif any(case.profile_checked is False for case in run.cases):
        out.print(wording.UNCHECKED, style="yellow")
    bad = any(case.findings or case.status == "skipped" for case in run.cases)
    leaking = sum(map(leaks, run.cases))
    unsure = leaking or any(case.inconclusive for case in run.cases)
    colour = "red" if bad else "yellow" if unsure else "green"
    out.print(wording.tally(run.cases, leaking), style=f"bold {colour}")
    out.print(text(f"Results: {run.run_dir}"), soft_wrap=True)


def case_details(case: CaseResult, detail: bool) -> Iterator[RenderableType]:
    # A regression is shown with the comparison, which also says why.
    yield from (text(f.message, "red") for f in case.findings if f.kind != "regression")
    if case.failure:
        yield failure_block(case.failure)
        if case.folder and (case.findings or case.inconclusive):
            yield text(f"Logs are in {case.folder}/logs", "dim")
    facts = list(lifetime_facts(case))
    if detail and case.ranks:
        facts += detail_facts(case, focus(case))
    if facts:
        yield fact_grid(facts)
    yield from (text(note, "yellow") for note in case.notes)
    if detail and case.ranks:
        if len(case.ranks) > 1:
            yield _rank_table(case)
        rank = focus(case)
        if any(phase.phase != "unknown" for phase in rank.phases):
            yield _phase_table(rank)
        if rank.graphs:
            yield graph_table(rank)
        yield from (text(line) for line in wording.engine_lines(rank))


def focus(case: CaseResult) -> RankResult:
    """The rank that failed, else the one with least headroom."""
    failed = [r for r in case.ranks if case.failure and case.failure.is_on(r.rank, r.engine)]
    return min(failed or case.ranks, key=lambda rank: rank.metrics.min_headroom_bytes or 0)


def failure_block(failure: Failure) -> Table:
    message = textwrap.shorten(failure.message, 170, placeholder=" ...")
    rows = [
        ("cause", wording.failure_headline(failure)),
        (f"line {failure.line}" if failure.line else "error", message),
        ("memory", wording.failure_amounts(failure)),
        ("held by", wording.failure_holders(failure)),
        *line_facts("lines", failure.lines),
        ("doubt", failure.emulator_limit or failure.doubt),
        *(("advice" if first == 0 else "", line) for first, line in enumerate(failure.advice)),
    ]
    return fact_grid([(label, value) for label, value in rows if value])


def fact_grid(facts: list[Fact]) -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="dim", no_wrap=True)
    grid.add_column(overflow="fold")
    for label, value in facts:
        grid.add_row(label, text(value, "bold" if label == "cause" else ""))
    return grid


def graph_table(rank: RankResult) -> Table:
    table = plain_table(["phase", "mode"], ["size", "graphs", "pool MiB", "driver MiB"])
    table.title = f"\nGraphs of rank {rank.rank}, in capture order"
    rows = rank.graphs
    for position, row in enumerate(rows):
        if len(rows) > _ROW_LIMIT and _ROW_LIMIT - 6 <= position < len(rows) - 5:
            if position == _ROW_LIMIT - 6:
                hidden = rows[position:-5]
                sums = [sum(r.pool_bytes for r in hidden), sum(r.driver_bytes for r in hidden)]
                count = str(sum(r.count for r in hidden))
                table.add_row(f"{len(hidden)} more", "", "", count, *map(_mib, sums), style="dim")
            continue
        size = "-" if row.size is None else str(row.size)
        sizes = map(_mib, (row.pool_bytes, row.driver_bytes))
        table.add_row(text(row.phase), text(row.mode or "-"), size, str(row.count), *sizes)
    if rank.graph_remainder_bytes:
        table.caption = f"Between captures: {format_size(rank.graph_remainder_bytes)}"
    return table


def plain_table(labels: Sequence[str], numbers: Sequence[str] = ()) -> Table:
    table = Table(
        box=box.SIMPLE_HEAD,
        show_edge=False,
        pad_edge=False,
        collapse_padding=True,
        title_justify="left",
        title_style="none",
        caption_justify="left",
    )
    for label in labels:
        table.add_column(text(label), overflow="fold")
    for label in numbers:
        table.add_column(text(label), justify="right", no_wrap=True)
    return table


def case_table(cases: list[CaseResult]) -> RenderableType:
    """A row for each case. As in `df`, a long name gets a line of its own and is never broken."""
    parts = _measured(case.metrics for case in cases)
    rows = [[_PARTS[part] + " " for part in parts]]
    rows += [_cells(case.metrics, parts, case.lower_bound) for case in cases]
    widths = [max(map(len, column)) + 1 for column in zip(*rows, strict=True)]
    names = [text("case", "bold"), *(text(case.id.replace(",", " ")) for case in cases)]
    statuses = [text("status", "bold"), *map(status_of, cases)]
    wide = max(map(len, statuses))
    indent = min(max(map(len, names)) + 2, WIDTH - wide - sum(widths))
    lines = []
    for name, status, cells in zip(names, statuses, rows, strict=True):
        if len(name) >= indent:
            lines.append(name)
            name = Text()
        name.align("left", indent)
        status.align("left", wide)
        lines.append(Text.assemble(name, status, "".join(map(str.rjust, cells, widths)).rstrip()))
    lines.insert(1, Text("─" * len(lines[0])))
    if parts:
        cut = " + marks a figure cut short." * any(c.lower_bound and c.ranks for c in cases)
        lines.append(Text(f"GiB, on each case's worst rank. alloc. is the peak.{cut}", "dim"))
    return Group(*lines)


def _card_table(compared: cards.CardTable) -> Table:
    headings = [name if name.startswith("KV") else name.lower() for name in cards.FIGURES]
    table = plain_table(["card", "fits"], headings)
    table.add_column("doubts", style="yellow")
    table.title = cards.TITLE
    for row in compared.rows:
        verdict = text(row.verdict, {True: "green", False: "red", None: "yellow"}[row.fits])
        table.add_row(text(row.name), verdict, *row.figures, ", ".join(row.marks))
    return table


def _rank_table(case: CaseResult) -> Table:
    parts = _measured(rank.metrics for rank in case.ranks)
    table = plain_table(["rank", "process"], [_PARTS[part] for part in parts])
    for rank in case.ranks:
        process = rank.process + (f", engine {rank.engine + 1}" if rank.engine else "")
        table.add_row(str(rank.rank), process, *_cells(rank.metrics, parts, case.lower_bound))
    return table


def _phase_table(rank: RankResult) -> Table:
    columns = ["seconds", "allocated", "reserved", "non-torch", "peak alloc.", "headroom"]
    table = plain_table(["phase"], columns)
    table.title = f"\nPhases of rank {rank.rank}, in GiB"
    for phase in rank.phases:
        sizes = (
            phase.allocated_bytes,
            phase.reserved_bytes,
            phase.non_torch_bytes,
            phase.peak_allocated_bytes,
            phase.min_headroom_bytes,
        )
        table.add_row(text(phase.phase), f"{phase.seconds:.1f}", *map(_gib, sizes))
    return table


def _measured(metrics: Iterable[Metrics]) -> list[str]:
    seen = {name for each in metrics for name in each.model_dump(exclude_none=True)}
    if "weights_bytes" in seen:
        seen.discard("peak_reserved_bytes")  # An engine's parts say more, and space is short.
    return [part for part in _PARTS if part in seen]


def _cells(metrics: Metrics, parts: list[str], cut_short: bool) -> list[str]:
    cells = []
    for part in parts:
        value = getattr(metrics, part)
        if cut_short and METRICS[part].lower_is_worse:
            value = None
        grows = cut_short and value is not None and not METRICS[part].reported_in
        cells.append(_gib(value) + ("+" if grows else " "))
    return cells


def _gib(size: int | None) -> str:
    return "-" if size is None else f"{size / GiB:.2f}"


def _mib(size: int) -> str:
    return f"{size / MiB:.0f}"
