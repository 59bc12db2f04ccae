"""A run at several revisions, side by side."""

from rich.console import Console
from rich.padding import Padding

from harness.compare.baseline import Baseline
from harness.compare.comparison import compare
from harness.report.comparison import comparison_block
from harness.report.terminal import plain_table, text
from harness.results.model import CaseResult, Run
from harness.units import format_size

#: This comparison informs, and does not decide the exit code as a gate's does.
_WORDS = {"regressed": "worse", "improved": "better"}


def print_revisions(out: Console, run: Run) -> None:
    """A column for each revision, and then how each differs from the first."""
    columns: dict[str, dict[str, CaseResult]] = {}
    for case in run.cases:
        rest = ",".join(part for part in case.id.split(",") if not part.startswith("rev="))
        columns.setdefault(case.params["rev"], {})[rest or "default"] = case.model_copy(
            update={"id": rest or "default"}
        )
    first, *later = columns
    table = plain_table(["case", *columns])
    for name in dict.fromkeys(name for column in columns.values() for name in column):
        cells = (_cell(column.get(name)) for column in columns.values())
        table.add_row(text(name.replace(",", " ")), *map(text, cells))
    out.print("", table)
    runs = {
        rev: run.model_copy(update={"cases": [*cases.values()], "searches": []})
        for rev, cases in columns.items()
    }
    for rev in later:
        for part in compare(Baseline.of(runs[first]), runs[rev]).cases:
            if part.changes:
                name = "" if part.id == "default" else f", {part.id}"
                out.print(
                    "",
                    text(
                        f"{rev} against {first}{name}: {_WORDS.get(part.verdict, part.verdict)}",
                        "bold",
                    ),
                    sep="\n",
                )
                out.print(Padding(comparison_block(part), (0, 0, 0, 2), expand=False))


def _cell(case: CaseResult | None) -> str:
    if case and case.status == "pass" and case.metrics.min_headroom_bytes is not None:
        return f"pass, {format_size(case.metrics.min_headroom_bytes)} to spare"
    if case and case.failure and case.failure.phase != "unknown":
        return f"{case.status} in {case.failure.phase}"
    return case.status if case else ""
