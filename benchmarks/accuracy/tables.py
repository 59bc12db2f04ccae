"""The manual's tables: each emulated figure beside the published one."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from benchmarks.accuracy.rows import ENGINES, HERE, Row

PAGE = HERE.parents[1] / "docs/explanation/accuracy.md"

Record = dict[str, Any]
Pairs = list[tuple[Row, Record]]


@dataclass(frozen=True)
class Figure:
    key: str
    title: str
    #: The target: within this many GiB, or this share of the real figure. Some have neither.
    gib: float = 0.0
    share: float = 0.0

    @property
    def target(self) -> str:
        return f"{self.share * 100:g}%" if self.share else f"{self.gib} GiB"

    def show(self, value: float | None) -> str:
        return "none" if value is None else format(value, "," if self.key == "kv_tokens" else ".2f")

    def error(self, row: Row, record: Record) -> float:
        """In the target's unit, after rounding as the engines do when they print."""
        difference: float = round(record[self.key], 2) - row.real[self.key]
        return round(difference / row.real[self.key] if self.share else difference, 6)

    def misses(self, row: Row, record: Record) -> bool:
        limit = self.share or self.gib
        return bool(limit) and (self.key not in record or abs(self.error(row, record)) > limit)


FIGURES = (
    Figure("at_start", "At start"),
    Figure("weights", "Weights", gib=0.05),
    Figure("activation", "Activation peak", gib=0.05),
    Figure("non_torch", "Non-torch"),
    Figure("kv_cache", "KV cache", share=0.005),
    Figure("kv_tokens", "KV tokens", share=0.03),
    Figure("graphs", "Graphs", share=0.10),
)


def outcomes(row: Row, record: Record) -> tuple[str, str]:
    """Emulated and real."""
    status = "OOM" if record["status"] == "oom" else record["status"]
    emulated = "starts" if status == "pass" else f"{status} in {record.get('phase', 'unknown')}"
    return emulated, f"OOM in {row.real['oom']}" if "oom" in row.real else "starts"


def misses(row: Row, record: Record) -> list[str]:
    """The titles of what falls short of its target."""
    figures = [each.title for each in FIGURES if each.key in row.real and each.misses(row, record)]
    return figures + ["Outcome"] * (len(set(outcomes(row, record))) > 1)


def _table(titles: list[str], lines: Iterable[list[str]]) -> str:
    return "".join(
        f"| {' | '.join(cells)} |\n" for cells in (titles, ["---"] * len(titles), *lines)
    )


def _summary(pairs: Pairs) -> Iterator[list[str]]:
    for figure in (each for each in FIGURES if each.gib or each.share):
        held_out = [pair for pair in pairs if figure.key in pair[0].real.keys() - pair[0].fitted]
        errors = [figure.error(row, record) for row, record in held_out if figure.key in record]
        if errors:
            met = sum(not figure.misses(*pair) for pair in held_out)
            worst = max(errors, key=abs)
            shown = f"{worst:+.1%}" if figure.share else f"{worst:+.2f} GiB"
            yield [figure.title, figure.target, f"{met} of {len(held_out)}", shown]
    for title, ran_out in (("Starts", False), ("OOMs", True)):
        found = [outcomes(*pair) for pair in pairs if ("oom" in pair[0].real) == ran_out]
        met = sum(emulated == real for emulated, real in found)
        yield [title, "The same phase" if ran_out else "It starts", f"{met} of {len(found)}", ""]


def _comparison(pairs: Pairs) -> str:
    figures = [each for each in FIGURES if any(each.key in row.real for row, _ in pairs)]

    def cell(figure: Figure, row: Row, record: Record) -> str:
        if figure.key not in row.real:
            return ""
        text = f"{figure.show(record.get(figure.key))} / {figure.show(row.real[figure.key])}"
        text = f"**{text}**" if figure.misses(row, record) else text
        return text + " (fitted)" * (figure.key in row.fitted)

    def line(row: Row, record: Record) -> list[str]:
        mark = "" if row.is_current(record) else " †"
        emulated, real = outcomes(row, record)
        outcome = f"Both: {real}" if emulated == real else f"**{emulated} / {real}**"
        outcome += " (marginal)" * record.get("marginal", False)
        return [
            f"{row.card}, {row.release}, {row.name}{mark}",
            *(cell(figure, row, record) for figure in figures),
            "" if emulated == real == "starts" else outcome,
        ]

    titles = ["Emulated / real", *(figure.title for figure in figures), "Outcome"]
    return _table(titles, (line(*pair) for pair in pairs))


def _not_run(rows: Iterable[Row]) -> Iterator[list[str]]:
    groups = defaultdict(list)
    for row in rows:
        groups[row.setup, row.not_run or "not measured yet"].append(row.name)
    for (setup, reason), names in groups.items():
        yield [setup, "; ".join(names), reason[0].upper() + reason[1:]]


def tables(rows: list[Row], records: dict[str, Record]) -> dict[str, str]:
    """By the name that marks each one's place on the page."""
    pairs = [(row, records[row.label]) for row in rows if row.label in records]
    current = [(row, record) for row, record in pairs if row.is_current(record)]
    left = [row for row in rows if row.label not in records]
    return {
        "summary": _table(["Figure", "Target", "Rows that meet it", "Worst"], _summary(current)),
        **{name: _comparison([p for p in pairs if p[0].engine == name]) for name in ENGINES},
        "not-run": _table(["Card and engine", "Rows", "Reason"], _not_run(left)),
    }


def page(rows: list[Row], records: dict[str, Record]) -> str:
    """The page, with its tables brought up to date."""
    current = tables(rows, records)
    return re.sub(
        r"(<!-- study\.py writes: ([\w-]+) -->\n\n)(?:\|.*\n)*",
        lambda found: found[1] + current[found[2]],
        PAGE.read_text(encoding="utf-8"),
    )
