"""Cases with a timeline, leaks and tests, built from the models."""

from harness.compare.baseline import Baseline
from harness.compare.comparison import compare
from harness.metrics import Metrics
from harness.results.lifetime import (
    HeldLine,
    Leak,
    MeasuredFixture,
    MeasuredTest,
    TimelineMark,
    TimelinePoint,
    TrainingMemory,
)
from harness.units import GiB, MiB
from tests.report import samples

NON_TORCH = 256 * MiB


def point(seconds, allocated, cached=0):
    return TimelinePoint(
        seconds=seconds,
        allocated_bytes=allocated,
        reserved_bytes=allocated + cached,
        non_torch_bytes=NON_TORCH,
    )


def mark(seconds, kind, label):
    return TimelineMark(seconds=seconds, kind=kind, label=str(label))


def line(size, source="history.append(scores)", file="engine/serve.py"):
    return HeldLine(file=file, line=12, function="handle", source=source, bytes=size, tensors=1)


def served(params, leak=20 * MiB, rounds=10, ranks=2, start=2, load=4):
    """Loads 6 GiB, then takes a second and a GiB of scratch for each round. The last rank leaks."""
    case = samples.case(params, ranks=[samples.rank(number) for number in range(ranks)])
    for rank in case.ranks:
        growth, ready = leak * (rank is case.ranks[-1]), start + load
        rank.timeline = [point(start, 0), point(ready, 6 * GiB)]
        rank.marks = [mark(start, "phase", "load"), mark(ready, "phase", "serve")]
        for done in range(1, rounds + 1):
            held = 6 * GiB + done * growth
            rank.timeline += [point(ready + done - 0.5, held + GiB), point(ready + done, held, GiB)]
            rank.marks.append(mark(ready + done, "round", done))
        rank.rounds, rank.metrics.leak_bytes = rounds, growth
        rank.peak_lines = [line(6 * GiB, "weights = load(path)"), line(GiB, "scores = q @ k")]
        if growth:
            case.leaks = [line(growth)]
            rank.leak = Leak(tensor_bytes=growth, rounds_left=1234, lines=case.leaks)
    case.metrics = Metrics.worst([rank.metrics for rank in case.ranks])
    return case


def against_baseline(**more):
    """A leak that is new, against a baseline that started later and loaded more slowly."""
    new = samples.run([served({"dp": 2}, **more)])
    baseline = Baseline.of(samples.run([served({"dp": 2}, **more, leak=0, start=5, load=9)]))
    new.comparison = compare(baseline, new)
    return new, baseline


def suite(count=6, name="test_case", marked_every=1):
    """Each test takes a second. The third leaves 600 MiB behind, and the last runs out."""
    case = samples.case({}, "oom", id="default", ranks=[samples.rank(0)])
    (rank,), held = case.ranks, 0
    for number in range(count):
        left = 600 * MiB * (number == 2)
        test = MeasuredTest(
            nodeid=f"tests/test_model.py::{name}[{number}]",
            peak_bytes=GiB + number * MiB,
            retained_bytes=left,
            leaks=[line(left, name, name)] * bool(left),
        )
        case.tests.append(test)
        if number % marked_every == 0:
            rank.marks.append(mark(number, "test", test.nodeid))
            rank.timeline += [point(number, held), point(number + 0.5, held + test.peak_bytes)]
        held += left
    rank.marks += [mark(count - 0.75, "oom", "caught"), mark(count - 0.5, "oom", "fatal")]
    rank.retained_lines = [line(held)]
    rank.training = TrainingMemory(
        parameter_bytes=GiB, gradient_bytes=GiB, optimizer_bytes=2 * GiB, activation_bytes=3 * GiB
    )
    case.fixtures = [MeasuredFixture(name=name, scope="module", held_bytes=GiB, retained_bytes=0)]
    case.failure.lines, case.failure.test = [line(held, name, name)], case.tests[-1].nodeid
    return case
