"""Timelines, leaks and tests in the written reports."""

from xml.etree import ElementTree

from harness.report.formats import html, junit, markdown
from harness.report.formats.html import grid, memory, tables, timeline
from harness.units import GiB
from tests.report import lifetimes, samples
from tests.report.lifetimes import mark, point


def test_a_leak_is_never_plainly_green_and_fails_no_test():
    leaky, sound = lifetimes.served({"dp": 1}), lifetimes.served({"dp": 2}, leak=0)
    made = samples.run([sound, leaky])
    assert (grid.shade(leaky), grid.shade(sound)) == ("leaks", "room2")
    page = html.render(made)
    assert '<header class="unsure"' in page
    assert "leaks 20 MiB a round" in page[: page.index("</header>")]
    suites = ElementTree.fromstring(junit.render(made))
    assert (suites.get("failures"), suites.get("errors")) == ("0", "0")
    for text in (markdown.render(made), suites.findtext(".//testcase[@name='dp=1']/system-out")):
        assert "20 MiB a round at engine/serve.py:12: history.append(scores)" in text
        assert "6.00 GiB at engine/serve.py:12: weights = load(path)" in text


def test_the_baseline_meets_the_run_at_each_mark_that_they_share():
    was, now = samples.rank(0), samples.rank(0)
    was.timeline = [point(seconds, 0) for seconds in (10, 15, 20, 22, 24, 30)]
    was.marks = [mark(10, "test", "a"), mark(20, "test", "b"), mark(24, "test", "c")]
    now.timeline = [point(1, 0), point(6, 0)]
    now.marks = [mark(1, "test", "a"), mark(3, "test", "b"), mark(4, "test", "c")]
    assert timeline.aligned(was, now, whole=True) == [1, 2, 3, 3.5, 4, 6]
    assert timeline.aligned(was, now, whole=False) == [1, 2, 3, 3.5, 4, 10]
    now.marks = [mark(1, "test", "c"), mark(3, "test", "b"), mark(4, "test", "a")]
    moved = timeline.aligned(was, now, whole=True)
    assert moved == sorted(moved), "time runs forwards, whatever the order of the tests"


def test_work_that_comes_in_bursts_is_spread_out_at_first():
    case = lifetimes.served({}, ranks=1)
    assert not timeline.over_time(case, None).spread
    case.ranks[0].timeline.append(point(600, 0))
    assert timeline.over_time(case, None).spread


def test_a_suite_of_thousands_shows_its_largest_and_says_that_marks_are_missing():
    case = lifetimes.suite(3000, marked_every=25)
    found = {table.title: table for table in tables.listings(case)}
    peaks = found["Tests by peak"]
    assert [row[0][-5:-1] for row in peaks.rows] == [str(n) for n in range(2999, 2989, -1)]
    assert "3,000 tests" in peaks.caption
    ((name, size, _),) = found["Tests that left memory behind"].rows
    assert (name, size) == ("tests/test_model.py::test_case[2]", "600 MiB")
    assert found["Training step"].rows == [["rank 0", *(f"{n}.00 GiB" for n in (1, 1, 2, 3))]]
    assert {"Lines at the OOM", "Fixtures", "Lines that outlast the shutdown"} < found.keys()
    assert timeline.over_time(case, None).data["thinned"]["test"]
    assert not timeline.over_time(lifetimes.suite(), None).data["thinned"]["test"]


def test_the_oom_is_on_the_engine_that_ran_out_with_all_that_training_held():
    case = samples.case({}, "oom")
    case.ranks[1].rank, case.ranks[1].engine, case.failure.engine = 0, 1, 1
    before = sum(memory.parts(case, case.ranks[1]).values())
    held = case.failure.holders
    held.gradient_bytes = held.optimizer_bytes = held.activation_bytes = GiB
    assert sum(memory.parts(case, case.ranks[1]).values()) == before + 3 * GiB
    assert "refused" not in memory.parts(case, case.ranks[0])


def test_an_oom_that_only_the_log_shows_is_said_to_be_unmarked():
    case = lifetimes.suite()
    assert "not marked" not in timeline.over_time(case, None).caption
    case.ranks[0].marks.pop()
    assert "not marked" in timeline.over_time(case, None).caption


def test_a_full_timeline_adds_little_to_the_page():
    cases = (lifetimes.served({}, rounds=rounds) for rounds in (1, 119))
    short, long = (len(html.render(samples.run([case]))) for case in cases)
    assert long - short < 2 * 8000, "for two ranks of 240 points"
