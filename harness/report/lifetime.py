"""Words for leaks, tests and the lines that hold memory, and a timeline one line high."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

from harness.report.wording import plural
from harness.results.lifetime import HeldLine, Leak, TimelinePoint, TrainingMemory
from harness.results.model import CaseResult, RankResult
from harness.units import MiB, format_size

Fact = tuple[str, str]
_LINES = 3
_TESTS = 5
_BLOCKS = "▁▂▃▄▅▆▇█"
#: A test that leaves less than this is in the results, but is not worth a reader's time.
_NOTABLE_BYTES = MiB


def leaks(case: CaseResult) -> bool:
    """Whether rounds or tests leave memory behind."""
    left = [test.retained_bytes for test in case.tests]
    left += [fixture.retained_bytes for fixture in case.fixtures]
    return bool(case.metrics.leak_bytes) or max(left, default=0) >= _NOTABLE_BYTES


def held(line: HeldLine, unit: str = "") -> str:
    """Such as `800 MiB in 40 tensors at app.py:10: history.append(x)`."""
    tensors = f" in {line.tensors:,} tensors" if (line.tensors or 0) > 1 else ""
    caller = f" (from {line.caller})" if line.caller else ""
    place = f"{line.file}:{line.line}{caller}"
    return f"{format_size(line.bytes)}{unit}{tensors} at {place}: {line.source}".removesuffix(": ")


def line_facts(label: str, lines: list[HeldLine], unit: str = "") -> list[Fact]:
    """The largest few, less those that are dwarfed by the first."""
    shown = [line for line in lines[:_LINES] if 100 * line.bytes >= lines[0].bytes]
    return _labelled(label, (held(line, unit) for line in shown))


def lifetime_facts(case: CaseResult) -> Iterator[Fact]:
    """What is wrong, or may be, over the case's life."""
    if leaking := [(rank.leak, rank) for rank in case.ranks if rank.leak]:
        leak, rank = max(leaking, key=lambda pair: pair[0].total_bytes)
        yield "leak", _leak(leak, rank, case)
        yield from line_facts("", leak.lines, " a round")
    if retaining := [rank for rank in case.ranks if rank.metrics.retained_bytes]:
        rank = max(retaining, key=lambda rank: rank.metrics.retained_bytes or 0)
        size = format_size(rank.metrics.retained_bytes or 0)
        yield "retained", f"{size} outlasted the engine's shutdown on rank {rank.rank}"
        yield from line_facts("", rank.retained_lines)
    yield from _left_behind(case)


def detail_facts(case: CaseResult, rank: RankResult) -> Iterator[Fact]:
    """Where one rank's memory went, also when nothing is wrong."""
    if len(rank.timeline) > 2:
        yield "reserved", sparkline(rank.timeline, "reserved_bytes")
        yield "in use", sparkline(rank.timeline, "allocated_bytes")
    if case.metrics.leak_bytes == 0:
        yield "leak", f"none over {plural(max(each.rounds for each in case.ranks), 'round')}"
    if case.metrics.asleep_bytes is not None:
        yield "asleep", format_size(case.metrics.asleep_bytes)
    if rank.training:
        yield "training", training(rank.training)
    if not (case.failure and case.failure.lines):
        yield from line_facts("at peak", rank.peak_lines)
    tests = sorted((test for test in case.tests if test.peak_bytes), key=lambda t: -t.peak_bytes)
    peaks = (f"{format_size(test.peak_bytes)} in {test.nodeid}" for test in tests[:_TESTS])
    yield from _labelled("peaks", peaks)
    fixtures = (each for each in case.fixtures[:_LINES] if each.held_bytes)
    sizes = (f"{format_size(each.held_bytes)} in {each.name} ({each.scope})" for each in fixtures)
    yield from _labelled("fixtures", sizes)


def training(parts: TrainingMemory) -> str:
    sizes = {
        "parameters": parts.parameter_bytes,
        "gradients": parts.gradient_bytes,
        "optimizer state": parts.optimizer_bytes,
        "activations": parts.activation_bytes,
    }
    return ", ".join(f"{name} {format_size(size)}" for name, size in sizes.items())


def sparkline(timeline: list[TimelinePoint], field: str, width: int = 56) -> str:
    """Each character is the most within its stretch of time, on the scale of what was reserved."""
    start, span = timeline[0].seconds, timeline[-1].seconds - timeline[0].seconds
    columns = [0] * width

    def column(point: TimelinePoint) -> int:
        return min(int((point.seconds - start) / (span or 1) * width), width - 1)

    for point, following in pairwise([*timeline, timeline[-1]]):
        for n in range(column(point), column(following) + 1):
            columns[n] = max(columns[n], getattr(point, field))
    top = max(max(point.reserved_bytes for point in timeline), *columns, 1)
    bars = "".join(_BLOCKS[round(size / top * (len(_BLOCKS) - 1))] for size in columns)
    return f"{bars} {format_size(max(columns))} at most, over {span:.{0 if span > 10 else 2}f} s"


def _leak(leak: Leak, rank: RankResult, case: CaseResult) -> str:
    parts = {
        "in PyTorch": leak.tensor_bytes,
        "outside PyTorch": leak.non_torch_bytes,
        "in pinned host memory": leak.pinned_host_bytes,
    }
    sizes = " and ".join(f"{format_size(size)} {where}" for where, size in parts.items() if size)
    words = f"{sizes} a round, over {rank.rounds:,} rounds on rank {rank.rank}"
    if leak.rounds_left is None or case.status == "oom":
        return words
    about = "at least" if rank.headroom_bound else "about"
    return f"{words}. The card is full in {about} {leak.rounds_left:,} more"


def _left_behind(case: CaseResult) -> Iterator[Fact]:
    left = [(test.retained_bytes, test.nodeid, test.leaks) for test in case.tests]
    left += [(f.retained_bytes, f"The fixture {f.name}", f.leaks) for f in case.fixtures]
    left = sorted((each for each in left if each[0] >= _NOTABLE_BYTES), key=lambda each: -each[0])
    for n, (size, name, lines) in enumerate(left[:_TESTS]):
        yield "" if n else "left", f"{name} left {format_size(size)} behind"
        yield from (("", f"  {held(line)}") for line in lines[:1])
    if left[_TESTS:]:
        yield "", f"and {len(left) - _TESTS} more left {format_size(_NOTABLE_BYTES)} or over"


def _labelled(label: str, lines: Iterable[str]) -> list[Fact]:
    return [("" if n else label, line) for n, line in enumerate(lines)]
