"""A case's tables of who holds memory: leaks, lines, training, tests and fixtures."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from harness.report import wording
from harness.report.formats.html.memory import rank_name
from harness.results.lifetime import HeldLine
from harness.results.model import CaseResult, RankResult
from harness.units import format_size

#: A table's most rows. The run's JSON has them all.
_ROWS = 10
_TEST_LINES = 3
#: A line with less than this share of the largest gets no row.
_SLIGHT = 0.001
#: In characters. A parametrised test's id can hold a whole prompt.
_NAME = 300

Cell = str | Sequence[HeldLine]


@dataclass(frozen=True)
class Listing:
    title: str
    #: Each column's heading, and its CSS class.
    columns: dict[str, str]
    rows: Sequence[Sequence[Cell]]
    caption: str = ""
    wide: bool = False


def listings(case: CaseResult) -> list[Listing]:
    makers = (_at_failure, _leak, _tests, _fixtures, _retained, _at_peak, _training)
    return [listing for make in makers for listing in make(case) if listing.rows]


def _at_failure(case: CaseResult) -> Iterator[Listing]:
    if failure := case.failure:
        title = f"Lines at the {'OOM' if case.status == 'oom' else 'failure'}"
        if failure.rank is not None and len(case.ranks) > 1:
            title += f", on rank {failure.rank}"
        during = f" during {_clip(failure.test)}" if failure.test else ""
        yield _lines(title, "Held", failure.lines, f"What each line still held{during}.")


def _leak(case: CaseResult) -> Iterator[Listing]:
    leaks = [(rank, rank.leak) for rank in case.ranks if rank.leak]
    parts = {
        "PyTorch": [leak.tensor_bytes for _, leak in leaks],
        "Non-torch": [leak.non_torch_bytes for _, leak in leaks],
        "Pinned host": [leak.pinned_host_bytes for _, leak in leaks],
    }
    parts = {name: sizes for name, sizes in parts.items() if any(sizes)}
    rows = [
        [
            rank_name(rank),
            *(format_size(sizes[place]) for sizes in parts.values()),
            f"{rank.rounds:,}",
            _rounds_left(case, rank, leak.rounds_left),
        ]
        for place, (rank, leak) in enumerate(leaks)
    ]
    columns = {"": ""} | dict.fromkeys([*parts, "Rounds run", "Rounds left"], "n")
    caption = "Growth of what is held between rounds. Rounds left are until the card is full."
    yield Listing("Leak per round", columns, rows, caption, wide=True)
    if leaks:
        rank, leak = max(leaks, key=lambda each: each[0].metrics.leak_bytes or 0)
        yield _lines(_on("Lines that leak", case, rank), "Per round", case.leaks or leak.lines)


def _rounds_left(case: CaseResult, rank: RankResult, left: int | None) -> str:
    if left is None or case.status == "oom":
        return ""
    return f"{'at least' if rank.headroom_bound else 'about'} {left:,}"


def _tests(case: CaseResult) -> Iterator[Listing]:
    left = sorted((t for t in case.tests if t.retained_bytes > 0), key=lambda t: -t.retained_bytes)
    yield Listing(
        "Tests that left memory behind",
        {"Test": "mono", "Retained": "n", "Held by": ""},
        [
            [_clip(test.nodeid), format_size(test.retained_bytes), test.leaks[:_TEST_LINES]]
            for test in left[:_ROWS]
        ],
        _rest([test.retained_bytes for test in left[_ROWS:]], "test"),
        wide=True,
    )
    peaks = sorted(case.tests, key=lambda test: -test.peak_bytes)
    caption = "A peak is above what was held when the test began, and leaves out its fixtures."
    if len(peaks) > _ROWS:
        caption += f" These are the largest of {len(peaks):,} tests."
    rows = [
        [_clip(test.nodeid), format_size(test.peak_bytes), format_size(test.retained_bytes)]
        for test in peaks[:_ROWS]
    ]
    yield Listing("Tests by peak", {"Test": "mono", "Peak": "n", "Retained": "n"}, rows, caption)


def _fixtures(case: CaseResult) -> Iterator[Listing]:
    fixtures = sorted(case.fixtures, key=lambda each: (-each.retained_bytes, -each.held_bytes))
    columns = {"Fixture": "mono", "Scope": "", "Held": "n", "Retained": "n"}
    if named := any(each.leaks for each in fixtures[:_ROWS]):
        columns["Held by"] = ""
    rows: list[list[Cell]] = [
        [
            _clip(each.name),
            each.scope,
            format_size(each.held_bytes),
            format_size(each.retained_bytes),
            *[each.leaks[:_TEST_LINES]] * named,
        ]
        for each in fixtures[:_ROWS]
    ]
    caption = "Retained memory outlasted the fixture's teardown."
    if len(fixtures) > _ROWS:
        caption += f" These are the largest of {len(fixtures):,} fixtures."
    yield Listing("Fixtures", columns, rows, caption, wide=named)


def _retained(case: CaseResult) -> Iterator[Listing]:
    if rank := _largest(case, lambda rank: rank.retained_lines):
        title = _on("Lines that outlast the shutdown", case, rank)
        yield _lines(title, "Retained", rank.retained_lines)


def _at_peak(case: CaseResult) -> Iterator[Listing]:
    rank = _largest(case, lambda rank: rank.peak_lines)
    if rank and not (case.failure and case.failure.lines == rank.peak_lines):
        caption = "What each line held when the most was allocated."
        yield _lines(_on("Lines at the peak", case, rank), "Held", rank.peak_lines, caption)


def _training(case: CaseResult) -> Iterator[Listing]:
    rows = [
        [
            rank_name(rank),
            format_size(step.parameter_bytes),
            format_size(step.gradient_bytes),
            format_size(step.optimizer_bytes),
            format_size(step.activation_bytes),
        ]
        for rank in case.ranks
        if (step := rank.training)
    ]
    names = ["Parameters", "Gradients", "Optimizer state", "Activations"]
    caption = "Each part at its largest, so they need not add up to the peak."
    yield Listing("Training step", {"": ""} | dict.fromkeys(names, "n"), rows, caption)


def _lines(title: str, heading: str, lines: list[HeldLine], caption: str = "") -> Listing:
    shown = [line for line in lines[:_ROWS] if line.bytes >= _SLIGHT * lines[0].bytes]
    counted = any(line.tensors is not None for line in shown)
    rows: list[list[Cell]] = [
        [
            [line],
            *["" if line.tensors is None else f"{line.tensors:,}"] * counted,
            format_size(line.bytes),
        ]
        for line in shown
    ]
    columns = {"Line": ""} | dict.fromkeys([*["Tensors"] * counted, heading], "n")
    rest = _rest([line.bytes for line in lines[len(shown) :]], "line")
    return Listing(title, columns, rows, f"{caption} {rest}".strip(), wide=True)


def _largest(case: CaseResult, lines: Callable[[RankResult], list[HeldLine]]) -> RankResult | None:
    """The rank whose lines hold the most."""
    found = [rank for rank in case.ranks if lines(rank)]
    return max(found, key=lambda rank: sum(line.bytes for line in lines(rank)), default=None)


def _on(title: str, case: CaseResult, rank: RankResult) -> str:
    return f"{title}, on {rank_name(rank)}" if len(case.ranks) > 1 else title


def _rest(rest: list[int], noun: str) -> str:
    if not rest:
        return ""
    return f"Not shown: {format_size(sum(rest))} in {wording.plural(len(rest), f'more {noun}')}."


def _clip(name: str) -> str:
    return name if len(name) <= _NAME else f"{name[: _NAME - 50]}…{name[-49:]}"
