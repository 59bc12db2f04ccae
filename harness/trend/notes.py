"""What a trend could not see, so that silence is not taken for good news."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

from harness.metrics import METRICS, format_metric
from harness.report.wording import plural
from harness.results.trend import Effect, Series
from harness.trend.changes import CaseChange
from harness.trend.lines import CaseLine


def unmeasured(
    lines: Sequence[CaseLine], seen: Sequence[CaseChange], places: Mapping[str, int]
) -> Iterator[Effect]:
    """The cases that fail with no failure to report: from the start, a break, or the emulator."""
    reported = {id(each.line) for each in seen if each.kind == "failure" and not each.undone_by}
    for line in _current(lines, places):
        last = line.samples[-1]
        if last.status not in ("pass", last.expected) and id(line) not in reported:
            passed = next((s.commit for s in reversed(line.samples) if s.status == "pass"), None)
            message = f"last passed at {passed[:10]}" if passed else "has never passed"
            message += f", and its status is {last.status}"
            message += ", likely by the emulator's fault" * last.inconclusive
            yield Effect(line.case, line.matrix, line.hardware, None, message)


def notes_on(
    lines: Sequence[CaseLine],
    series: Sequence[Series],
    failing: Sequence[Effect],
    places: Mapping[str, int],
) -> Iterator[str]:
    samples = [sample for line in lines for sample in line.samples]
    if dirty := {sample.commit for sample in samples if sample.dirty}:
        yield f"At {plural(len(dirty), 'commit')}, every run had uncommitted changes."
    if unrun := {sample.commit for sample in samples if sample.inconclusive}:
        commits = plural(len(unrun), "commit")
        yield f"At {commits}, the emulator could not run a case, which is no regression."
    if failing:
        cases, first = plural(len(failing), "case"), failing[0]
        yield f"The latest run has no figures for {cases}: {first.case} {first.message}."
    if noisy := [each for each in series if each.noise_hides]:
        yield _noise_note(noisy)
    yield from _renamed(lines, places)


def _current(lines: Sequence[CaseLine], places: Mapping[str, int]) -> list[CaseLine]:
    """Those that were in their matrix's latest run on that card."""
    by_end = sorted(lines, key=lambda line: places[line.samples[-1].commit])
    ends = {(line.matrix, line.hardware): line.samples[-1].commit for line in by_end}
    return [line for line in lines if line.samples[-1].commit == ends[line.matrix, line.hardware]]


def _renamed(lines: Sequence[CaseLine], places: Mapping[str, int]) -> Iterator[str]:
    """A new id starts a new line, which would hide a step at that commit."""
    following = dict(pairwise(sorted(places, key=places.__getitem__)))
    starts = {(line.samples[0].commit, line.hardware): line for line in reversed(lines)}
    pairs = [
        (old, new)
        for old in lines
        if (new := starts.get((following.get(old.samples[-1].commit, ""), old.hardware)))
    ]
    if pairs:
        old, new = pairs[0]
        was, now = (
            f"{each.matrix}: " * (old.matrix != new.matrix) + each.case for each in pairs[0]
        )
        yield (
            f"{plural(len(pairs), 'case')} ended where another began, as {was} and {now} did at "
            f"{new.samples[0].commit[:10]}. Nothing is compared across a change of name."
        )


def _noise_note(noisy: list[Series]) -> str:
    worst = max(noisy, key=lambda each: (METRICS[each.metric].unit == "bytes", each.noise_hides))
    noise, hides = (format_metric(worst.metric, n) for n in (worst.noise, worst.noise_hides))
    cases = plural(len({(each.matrix, each.case, each.hardware) for each in noisy}), "case")
    return (
        f"Noise raised the tolerance in {cases}. In {worst.case}, {worst.metric} goes to and fro "
        f"by {noise}, which hides a step of up to {hides}."
    )
