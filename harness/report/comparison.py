"""A comparison with a baseline, for a terminal."""

from rich.console import Console, Group, RenderableType
from rich.padding import Padding

from harness.report import wording
from harness.report.growth import growth_block
from harness.report.terminal import text
from harness.results.changes import CaseComparison, Comparison

_STYLES = {"regressed": "bold red", "unknown": "bold yellow", "improved": "bold green"}
_LISTED = 20


def print_comparison(out: Console, comparison: Comparison, introduced: bool = False) -> None:
    """`introduced` says that its `coverage` has been printed."""
    if not introduced:
        out.print(coverage(comparison), style="bold")
    parts = comparison.cases + comparison.boundaries
    for part in sorted(parts, key=lambda part: part.verdict != "regressed"):
        if part.changes or set(part.notes) - set(comparison.reasons):
            out.print(text(part.id, "bold"), text(part.verdict, _STYLES.get(part.verdict, "")))
            out.print(Padding(comparison_block(part), (0, 0, 1, 2), expand=False))
    for title, ids in (("New", comparison.new_cases), ("Missing", comparison.missing_cases)):
        if ids:
            out.print(f"{title}: {wording.plural(len(ids), 'case')}")
            more = ["..."] if ids[_LISTED:] else []
            out.print(text("".join(f"  {name}\n" for name in ids[:_LISTED] + more)), soft_wrap=True)
    for reason in comparison.reasons:
        out.print(text(reason, "yellow"))
    out.print(headline(comparison), style=_STYLES.get(comparison.verdict, "bold green"))


def comparison_block(part: CaseComparison) -> RenderableType:
    lines: list[RenderableType] = [
        text(change.message, "red" if change.worse else "green") for change in part.changes
    ]
    lines += [growth_block(part.growth)] if part.growth else []
    return Group(*lines, *(text(note, "yellow") for note in part.notes))


def coverage(comparison: Comparison) -> str:
    """How many cases were really compared. A gate says this first."""
    compared = [part for part in comparison.cases if part.verdict != "unknown"]
    total = wording.plural(len(comparison.cases) + len(comparison.new_cases), "case")
    failed = sum(part.status_only for part in compared)
    partly = f", {failed} by status alone" if failed else ""
    return f"Compared {len(compared)} of {total} with the baseline{partly}."


def headline(comparison: Comparison) -> str:
    verdicts = [part.verdict for part in comparison.cases + comparison.boundaries]
    names = {
        "regressed": "regressed",
        "unknown": "not compared",
        "improved": "improved",
        "same": "unchanged",
    }
    counts = ", ".join(f"{verdicts.count(v)} {name}" for v, name in names.items() if v in verdicts)
    ending = " Inconclusive." if comparison.verdict == "unknown" else ""
    return f"Against the baseline: {counts or 'nothing compared'}.{ending}"
