"""A run for an annotation or a pull request: worst first, and cut between blocks."""

import re
from collections.abc import Iterator

from harness.report import cards, wording
from harness.report.lifetime import detail_facts, lifetime_facts
from harness.report.summary import (
    LABELS,
    Summary,
    answer,
    figure,
    measured,
    printable,
    question,
    search_account,
)
from harness.report.terminal import focus
from harness.results.model import CaseResult, Run

SUFFIXES = (".md",)
#: Buildkite's limit on an annotation.
LIMIT = 1 << 20
_CUT = "\n_Cut here to fit. The HTML report has the rest._\n"
#: The cases that get a section of their own; the table has them all.
_SECTIONS = 10
_LISTED = 20
#: In characters, so that one long message cannot crowd out the other cases.
_LINE = 500
_FENCE = 6000
#: A word that no flavour of Markdown reads as markup, a link, a mention or an emoji.
_PLAIN = re.compile(r"\(?(?:[A-Za-z0-9][A-Za-z0-9'-]*|[0-9][0-9.]*)\)?[.,:;]?")


def render(run: Run, limit: int = LIMIT, **options: object) -> str:
    return fitted(_blocks(Summary(run)), limit)


def fitted(texts: Iterator[str], limit: int) -> str:
    """At most `limit` bytes of UTF-8. A cut never falls inside a block or a table row."""
    blocks = [block.encode() for block in texts]
    if sum(map(len, blocks)) <= limit:
        return b"".join(blocks).decode()
    kept, room = [], limit - len(_CUT)
    for block in blocks:
        room -= len(block)
        if room < 0:
            break
        kept.append(block)
    return b"".join(kept).decode() + (_CUT if limit >= len(_CUT) else "")


def code(value: object) -> str:
    """A code span: the one place where hosts leave links, @names, :emoji: and $math$ alone."""
    text = _clip(printable(value).replace("\n", " "), _LINE)
    ticks = "`" * (_longest_ticks(text) + 1)
    pad = " " if not text or text[0] in "` " or text[-1] in "` " else ""
    return f"{ticks}{pad}{text}{pad}{ticks}"


def _blocks(summary: Summary) -> Iterator[str]:
    run = summary.run
    yield f"### {words(summary.verdict)}\n\n{code(run.name)} on {words(summary.hardware)}.\n"
    if counts := summary.counts():
        yield f"{counts}\n"
    yield from (f"\n> {words(caution)}\n" for caution in summary.cautions()[:_LISTED])
    if compared := cards.card_table(run):
        yield from _card_table(compared)

    flagged = [e for e in summary.worst_first if e.problems or any(lifetime_facts(e.case))]
    # A lone case is what `record` gives, and its reader wants to know where the memory went.
    lone = [e for e in summary.entries if len(summary.entries) == 1 and _details(e.case)]
    for entry in flagged[:_SECTIONS] or lone:
        text = "\n".join(filter(None, [entry.account(), *_details(entry.case)]))
        yield f"\n#### {code(entry.name)}: {entry.status}\n{fence(text)}"
    for part in sorted(summary.moved, key=lambda part: part.verdict != "regressed"):
        messages = "\n".join(change.message for change in part.changes)
        yield f"\n#### Boundary of {code(part.id)}: {part.verdict}\n{fence(messages)}"
    for search in sorted(run.searches, key=lambda search: not search.inconclusive):
        title = "" if answer(search) == summary.verdict else f"\n#### {words(question(search))}\n"
        yield title + fence(search_account(search))

    yield from _table(summary)
    if comparison := run.comparison:
        for title, ids in (("New", comparison.new_cases), ("Missing", comparison.missing_cases)):
            if ids:
                names = ", ".join(map(code, ids[:_LISTED])) + ", …" * (len(ids) > _LISTED)
                yield f"\n{title} since the baseline, {wording.plural(len(ids), 'case')}: {names}\n"


def _card_table(compared: cards.CardTable) -> Iterator[str]:
    head = f"\n#### {cards.TITLE}\n\n{words(' '.join(compared.key))}\n\n"
    head += row(["Card", "Fits", *cards.FIGURES, "Doubts"])
    head += row(["---", "---", *["--:"] * len(cards.FIGURES), "---"])
    for card in compared.rows:
        yield head + row(
            [code(card.name), words(card.verdict), *card.figures, ", ".join(card.marks)]
        )
        head = ""


def _details(case: CaseResult) -> list[str]:
    facts = detail_facts(case, focus(case)) if case.ranks else ()
    return [f"{label:<9}{line}" for label, line in facts]


def _table(summary: Summary) -> Iterator[str]:
    cases = summary.run.cases
    columns = measured(cases)
    why = any(entry.problems for entry in summary.worst_first[_SECTIONS:])
    key = "\nWorst first. Each figure is the case's worst rank."
    if any(case.lower_bound and case.ranks for case in cases):
        key += " ≥ marks a figure that a failure cut short."
    if any(case.marginal for case in cases):
        key += " The emulator's error could turn a marginal verdict round."
    head = f"{key}\n\n" + row(["Case", "Status", *(LABELS[c] for c in columns), *["Why"] * why])
    head += row(["---", "---", *["--:"] * len(columns), *["---"] * why])
    for entry in summary.worst_first:
        case = entry.case
        status = entry.status if entry.tone == "good" else f"**{entry.status}**"
        cells = [code(entry.name), status]
        cells += [figure(case, name) for name in columns]
        cells += [code(entry.problems[0]) if entry.problems else ""] * why
        yield head + row(cells)
        head = ""


def row(cells: list[str]) -> str:
    # A table splits at a pipe even inside a code span.
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |\n"


def words(text: str) -> str:
    """A sentence that may quote a user, with each word that is not plain in a code span."""
    return " ".join(map(_word, _clip(printable(text), _LINE).split()))


def _word(word: str) -> str:
    if _PLAIN.fullmatch(word):
        return word
    return f"{code(word[:-1])}," if word[1:].endswith(",") else code(word)


def fence(text: str, clip: bool = True) -> str:
    """A code block. A command must not be clipped."""
    text = printable(text)
    if clip:
        text = _clip("\n".join(_clip(line, _LINE) for line in text.split("\n")), _FENCE)
    ticks = "`" * max(3, _longest_ticks(text) + 1)
    return f"\n{ticks}text\n{text}\n{ticks}\n"


def _longest_ticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)


def _clip(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"
