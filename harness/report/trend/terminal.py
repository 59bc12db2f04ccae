"""A trend for a person at a terminal."""

from rich.console import Console

from harness.report.terminal import text
from harness.report.trend.outline import Outline
from harness.results.trend import SkippedRun, Trend

#: Of the changes for the worse, and of the others. The latest are shown.
_LISTED = 15
_STYLES = {"bad": "bold red", "unsure": "bold yellow", "good": "bold green"}


def print_trend(out: Console, trend: Trend) -> None:
    outline = Outline(trend)

    def say(line: str, style: str = "") -> None:
        out.print(text(line, style), soft_wrap=True)

    say(outline.headline, _STYLES[outline.tone])
    say(f"{', '.join(outline.matrices)} on {', '.join(outline.hardware)}: {outline.scope}")
    for change in outline.worse[-_LISTED:]:
        lead = change.effects[0]
        say(f"\n{outline.title(change)}  {outline.subject(change)}".rstrip(), "bold")
        say(f"  {outline.name(lead)}: {lead.message}")
        if more := " ".join(filter(None, [outline.reach(change), *outline.remarks(change)])):
            say(f"  {more}")
        if change.bisect and (change.unexplained or not change.undone_by):
            say(f"  {change.bisect}", "cyan")
    if outline.others:
        say("\nNot regressions", "bold")
    for change in outline.others[-_LISTED:]:
        say(f"  {outline.title(change)}: {change.effects[0].message}")
    if left := sum(len(each[:-_LISTED]) for each in (outline.worse, outline.others)):
        say(f"\nNot shown: {left} earlier. --output trend.html and --json have them.")
    if trend.notes or trend.skipped:
        out.print()
    print_cautions(out, trend.notes, trend.skipped)


def print_cautions(out: Console, notes: list[str], skipped: list[SkippedRun]) -> None:
    for line in (*notes, *(f"Skipped: {run.path} {run.reason}" for run in skipped)):
        out.print(text(line, "yellow"), soft_wrap=True)
