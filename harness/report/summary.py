"""What a written report leads with: the verdict, the cases worst first, each search's answer."""

import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from rich.console import Console

from harness.metrics import METRICS, Metrics, format_metric
from harness.report import bisect, wording
from harness.report.cards import card_table
from harness.report.comparison import coverage, headline
from harness.report.growth import graph_words
from harness.report.lifetime import leaks, lifetime_facts, line_facts
from harness.report.searches import print_search
from harness.report.terminal import WIDTH
from harness.results.changes import CaseComparison, Growth
from harness.results.failure import Failure
from harness.results.model import (
    AnySearch,
    BoundarySearch,
    CaseResult,
    ParamsBisect,
    RevisionBisect,
    Run,
)
from harness.units import format_size

Tone = Literal["bad", "unsure", "good"]

LABELS = {name: metric.label for name, metric in METRICS.items() if metric.column is not None}
_TONES: tuple[Tone, ...] = ("bad", "unsure", "good")
_LINES = 5
# Controls, what XML and UTF-8 cannot hold, and the marks that reorder the text around them.
_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


@dataclass(frozen=True)
class Entry:
    """A case, with what the baseline says of it."""

    case: CaseResult
    #: Its place in the run, from 1.
    number: int
    #: With its matrix, where the run holds several.
    name: str
    compared: CaseComparison | None

    @property
    def problems(self) -> list[str]:
        changes = self.compared.changes if self.compared else []
        found = [finding.message for finding in self.case.findings]
        return list(dict.fromkeys(found + [change.message for change in changes if change.worse]))

    @property
    def regressed(self) -> bool:
        if self.compared:
            return self.compared.verdict == "regressed"
        return any(finding.kind == "regression" for finding in self.case.findings)

    @property
    def tone(self) -> Tone:
        if self.problems:
            return "bad"
        unknown = self.case.inconclusive or (self.compared and self.compared.verdict == "unknown")
        return "unsure" if unknown or self.case.status == "skipped" or leaks(self.case) else "good"

    @property
    def status(self) -> str:
        """Such as `oom, expected, marginal`. It holds no text of the user's."""
        return ", ".join([self.case.status, *self.marks])

    @property
    def marks(self) -> list[str]:
        case = self.case
        marks = {
            "expected": case.status == case.expected != "pass",
            f"expected {case.expected}": case.expected not in ("pass", case.status),
            "inconclusive": case.inconclusive,
            "over budget": any(finding.kind == "budget" for finding in case.findings),
            "regressed": self.regressed,
            "improved": self.compared and self.compared.verdict == "improved",
            "not compared": self.compared and self.compared.verdict == "unknown",
            "leaks": leaks(case),
            "marginal": case.marginal,
        }
        return [word for word, holds in marks.items() if holds]

    @property
    def notes(self) -> list[str]:
        return self.case.notes + (self.compared.notes if self.compared else [])

    def facts(self) -> Iterator[tuple[str, str]]:
        """Labelled lines on why it failed or grew."""
        if self.case.failure:
            yield from failure_facts(self.case.failure)
        yield from lifetime_facts(self.case)
        if self.compared:
            yield from (("improved", c.message) for c in self.compared.changes if not c.worse)
            yield from growth_facts(self.compared.growth or Growth())
        if self.case.stand_ins:
            yield "emulator", f"used its stand-ins {', '.join(self.case.stand_ins)}"

    def account(self) -> str:
        """All that there is to say of it, as plain text."""
        facts = [*self.facts(), *(("note", note) for note in self.notes)]
        return "\n".join(self.problems + [f"{label:<9}{line}" for label, line in facts])


class Summary:
    def __init__(self, run: Run) -> None:
        self.run = run
        comparison = run.comparison
        compared = {(part.group, part.id): part for part in comparison.cases} if comparison else {}
        several = len({case.group for case in run.cases}) > 1
        #: In the matrix's order.
        self.entries = [
            Entry(
                case,
                number,
                f"{case.group}: {case.id}" if several and case.group else case.id,
                compared.get((case.group, case.id)),
            )
            for number, case in enumerate(run.cases, start=1)
        ]
        self.worst_first = sorted(self.entries, key=_severity)
        #: Declared boundaries that differ from the baseline's.
        self.moved = [part for part in comparison.boundaries if part.changes] if comparison else []
        self.tone, self.verdict = self._judge()

    @cached_property
    def hardware(self) -> str:
        """Merged shards may differ, and the two kinds are never passed off as one."""
        kinds = {each.emulated for each in self.run.cases} | {s.emulated for s in self.run.searches}
        if kinds - {self.run.emulated}:
            return f"emulated and real {self.run.box}"
        return wording.hardware(self.run)

    def counts(self) -> str:
        statuses = Counter(case.status for case in self.run.cases)
        parts = ", ".join(f"{count} {status}" for status, count in statuses.most_common())
        sentences = [f"{wording.plural(len(self.entries), 'case')}: {parts}."] if parts else []
        if self.run.searches:
            sentences.append(f"{wording.launches(sum(s.launches for s in self.run.searches))}.")
        if comparison := self.run.comparison:
            sentences = [coverage(comparison), *sentences, headline(comparison)]
        return " ".join(sentences)

    def cautions(self) -> list[str]:
        """What a reader should know before relying on the verdict."""
        found = list(self.run.comparison.reasons) if self.run.comparison else []
        unchecked = any(case.profile_checked is False for case in self.run.cases)
        if unchecked and not card_table(self.run):  # That says which cards are.
            found.append(wording.UNCHECKED)
        return found

    def _judge(self) -> tuple[Tone, str]:
        run, total = self.run, len(self.entries)

        def some(count: int) -> str:
            return f"{count} of {total} cases" if total > 1 else "The case"

        if bad := [entry for entry in self.entries if entry.problems]:
            verb = "failed"
            if all(entry.regressed for entry in bad):
                verb = "regressed"
            elif any(entry.case.status == "pass" for entry in bad):
                verb = "has a finding" if len(bad) == 1 else "have findings"
            return "bad", f"{some(len(bad))} {verb}"
        if any(part.verdict == "regressed" for part in self.moved):
            return "bad", "An OOM boundary moved inwards"
        if skipped := sum(case.status == "skipped" for case in run.cases):
            return "unsure", f"Incomplete: {some(skipped).lower()} did not run"
        if unrun := sum(case.inconclusive for case in run.cases):
            return "unsure", f"Inconclusive: the emulator could not run {some(unrun).lower()}"
        if run.comparison and run.comparison.verdict == "unknown":
            return "unsure", "Inconclusive: the baseline could not be compared"
        if leaking := sum(map(leaks, run.cases)):
            return "unsure", f"{some(leaking)} {'leaks' if leaking == 1 else 'leak'}"
        if total:
            whole = "The case" if total == 1 else f"All {total} cases"
            if any(case.status != "pass" for case in run.cases):
                return "good", f"{whole} went as expected"
            return "good", f"{whole} {'fits' if total == 1 else 'fit'}"
        if not run.searches:
            return "unsure", "Nothing has finished in this run"
        answered = sum(not search.inconclusive for search in run.searches)
        tone: Tone = "good" if answered == len(run.searches) else "unsure"
        if len(run.searches) == 1:
            return tone, answer(run.searches[0])
        return tone, f"{answered} of {len(run.searches)} searches have an answer"


def printable(value: object) -> str:
    """Text with its control characters spelt out."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], str(value))


def figure(case: CaseResult, name: str, metrics: Metrics | None = None) -> str:
    """Of the case, or of one of its ranks. A case that was cut short has no headroom to show."""
    value = getattr(metrics or case.metrics, name)
    if value is None or (case.lower_bound and name == "min_headroom_bytes"):
        return ""
    phase = case.failure.phase if case.failure else "unknown"
    settled = phase != "unknown" and METRICS[name].reported_in not in (None, phase)
    return "≥ " * (case.lower_bound and not settled) + format_metric(name, value)


def measured(cases: list[CaseResult]) -> list[str]:
    """The metrics that are worth a column. An engine's parts say more than its peaks."""
    seen = [name for name in LABELS if any(getattr(case.metrics, name) for case in cases)]
    engines = all(case.metrics.kv_cache_bytes is not None for case in cases if not case.lower_bound)
    left_out = ["kv_cache_bytes", "pinned_host_bytes", "peak_reserved_bytes"]
    if engines and "weights_bytes" in seen:
        left_out.append("peak_allocated_bytes")
    return [name for name in seen if name not in left_out]


def failure_facts(failure: Failure) -> list[tuple[str, str]]:
    rows = [
        ("cause", wording.failure_headline(failure)),
        ("error", failure.message),
        ("memory", wording.failure_amounts(failure)),
        ("held by", wording.failure_holders(failure)),
        *line_facts("lines", failure.lines),
        ("doubt", failure.emulator_limit or failure.doubt),
        *(("advice", line) for line in failure.advice),
    ]
    return [(label, line) for label, line in rows if line]


def growth_facts(growth: Growth) -> Iterator[tuple[str, str]]:
    if growth.phases:
        yield "phases", ", ".join(f"{row.phase} +{format_size(row.bytes)}" for row in growth.phases)
    if growth.graphs:
        yield "graphs", ", ".join(map(graph_words, growth.graphs))
    for row in growth.lines[:_LINES]:
        yield "line", f"+{format_size(row.bytes)} at {row.file}:{row.line}: {row.source}"


def question(search: AnySearch) -> str:
    """What a search was asked, in one line."""
    if isinstance(search, BoundarySearch):
        low, high = (wording.value(search.param, end) for end in (search.low, search.high))
        asked = f"Boundary of {search.param} from {low} to {high}"
    elif isinstance(search, RevisionBisect):
        asked = f"Bisect of {bisect.title(search)}"
    else:
        asked = f"Bisect of {', '.join(search.bad)}"
    return asked if search.case == "default" else f"{asked}, for {search.case}"


def answer(search: AnySearch) -> str:
    """In one line."""
    if search.inconclusive:
        return f"Inconclusive. {search.inconclusive}"
    if isinstance(search, BoundarySearch):
        return "; ".join(
            f"{wording.setting(edge.param, edge.last_pass)} passes, "
            f"and {wording.value(edge.param, edge.first_fail)} fails"
            + " (marginal)"
            * edge.marginal
            for edge in search.boundaries
        )
    if isinstance(search, ParamsBisect):
        causes = " and ".join(wording.setting(key, search.bad[key]) for key in search.causes)
        return f"The cause is {causes}{', only together' * (len(search.causes) > 1)}"
    if not search.culprits:
        return f"No single {search.kind[:-1]} is to blame"
    names = [bisect.short(search, culprit.revision) for culprit in search.culprits]
    if len(names) > 1:
        return f"{len(names)} {search.kind} did it: {', '.join(names)}"
    if search.kind == "releases":
        return f"{search.subject} {names[0]} did it"
    return f"{names[0]} did it: {search.culprits[0].subject}"


def search_account(search: AnySearch, detail: bool = False) -> str:
    """What the terminal showed, with no colour even where FORCE_COLOR is set."""
    page = io.StringIO()
    out = Console(file=page, width=WIDTH, color_system=None, markup=False, emoji=False)
    print_search(out, search, detail)
    return "\n".join(line.rstrip() for line in page.getvalue().rstrip().split("\n"))


def _severity(entry: Entry) -> tuple[int, bool, bool, int, float]:
    """Firm before marginal, crashes before growth, the most growth, then the least headroom."""
    case = entry.case
    changes = entry.compared.changes if entry.compared else []
    harm = (
        abs(c.new - c.base)
        for c in changes
        if c.worse and c.what in METRICS and METRICS[c.what].unit == "bytes"
    )
    headroom = None if case.lower_bound else case.metrics.min_headroom_bytes
    return (
        _TONES.index(entry.tone),
        case.marginal == (entry.tone == "bad"),
        case.status in ("pass", case.expected),
        -max(harm, default=0),
        float("inf") if headroom is None else headroom,
    )
