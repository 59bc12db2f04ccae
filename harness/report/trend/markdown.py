"""A trend as Markdown, for a job's summary or an issue."""

from collections.abc import Iterator

from harness.report.formats.markdown import LIMIT, code, fence, fitted, row, words
from harness.report.trend.outline import Outline
from harness.results.trend import Trend

#: How many of a change's cases and metrics are listed.
_EFFECTS = 5


def render(trend: Trend, limit: int = LIMIT) -> str:
    return fitted(_blocks(Outline(trend)), limit)


def _blocks(outline: Outline) -> Iterator[str]:
    trend = outline.trend
    where = f"{', '.join(map(code, outline.matrices))} on {words(', '.join(outline.hardware))}"
    yield f"### {outline.headline}\n\n{where}: {words(outline.scope)}\n"
    yield from (f"\n> {words(note)}\n" for note in trend.notes)
    for change in outline.worse:
        subject = f" {code(said)}" if (said := outline.subject(change)) else ""
        lines = [f"\n#### {words(outline.title(change))}{subject}\n"]
        lines += (
            f"- {code(outline.name(e))}: {words(e.message)}" for e in change.effects[:_EFFECTS]
        )
        if rest := change.effects[_EFFECTS:]:
            lines.append(f"- and {len(rest)} more")
        if remarks := outline.remarks(change):
            lines.append(f"\n{words(' '.join(remarks))}")
        yield "\n".join(lines) + "\n"
        if change.bisect:
            yield fence(change.bisect, clip=False)
    if outline.others:
        yield "\n#### Not regressions\n\n" + row(["Where", "Case", "What"]) + row(["---"] * 3)
    for change in outline.others:
        lead = change.effects[0]
        yield row([words(outline.title(change)), code(outline.name(lead)), words(lead.message)])
    yield from (f"\n> Skipped: {code(run.path)} {words(run.reason)}\n" for run in trend.skipped)
