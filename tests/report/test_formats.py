from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from harness.compare.baseline import Baseline
from harness.compare.comparison import compare
from harness.report.formats import html, junit, markdown
from harness.report.formats.html import grid, memory
from harness.report.summary import Summary, printable
from harness.units import GiB, MiB
from tests.report import samples
from tests.report.samples import case, run


def parsed(text):
    return MarkdownIt("commonmark").enable("table").parse(text)


def incomparable():
    new = run([case({"dp": 1})])
    new.comparison = compare(Baseline.of(run([case({"dp": 1}, emulated=False)])), new)
    return new


def moved_boundary():
    earlier = samples.boundary()
    earlier.boundaries[0].last_pass, earlier.boundaries[0].first_fail = 50, 51
    new = run([case({"dp": 1})], [samples.boundary()])
    new.comparison = compare(Baseline.of(run(new.cases, [earlier])), new)
    return new


def unanswered():
    search = samples.boundary()
    search.boundaries, search.inconclusive = [], "Both ends pass."
    return run(searches=[search])


@pytest.mark.parametrize(
    ("made", "tone", "verdict"),
    [
        (run(samples.crossed(dp=[1, 2])), "good", "All 2 cases fit"),
        (run([case({"dp": 1}, "oom", expected="oom")]), "good", "The case went as expected"),
        (run([case({"dp": 1}, "oom"), case({"dp": 2})]), "bad", "1 of 2 cases failed"),
        (run([case({"dp": 1}, "skipped")]), "unsure", "Incomplete: the case did not run"),
        (run([case({"dp": 1}, expected="oom")]), "bad", "The case has a finding"),
        (run(), "unsure", "Nothing has finished in this run"),
        (samples.gated()[0], "bad", "4 of 6 cases regressed"),
        (incomparable(), "unsure", "Inconclusive: the baseline could not be compared"),
        (moved_boundary(), "bad", "An OOM boundary moved inwards"),
        (unanswered(), "unsure", "Inconclusive. Both ends pass."),
        (run(searches=[samples.boundary()]), "good", "batch=40 passes, and 41 fails"),
        (run(searches=[samples.params()]), "good", "The cause is shape=wide"),
        (run(searches=[samples.commits()]), "good", "0909090909 did it: Capture more sizes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_format_gives_the_same_verdict(made, tone, verdict):
    assert markdown.render(made).replace("`", "").startswith(f"### {verdict}\n")
    page = html.render(made)
    assert f"<h1>{verdict}</h1>" in page
    assert f'<header class="{tone}"' in page
    suites = ElementTree.fromstring(junit.render(made))
    green = all(suites.get(count) == "0" for count in ("failures", "errors", "skipped"))
    assert green == (tone == "good")


@pytest.mark.parametrize("render", [html.render, markdown.render, junit.render])
def test_every_format_says_which_kind_of_gpu(render):
    real = case({"dp": 2}, emulated=False)
    assert "emulated 4xL4" in render(run([case({"dp": 1})]))
    assert "real 4xL4" in render(run([real], emulated=False))
    assert "emulated and real" in render(run([real, case({"dp": 1})], emulated=False))


def test_markdown_puts_the_worst_first_and_marks_doubtful_figures():
    rows = [row for row in markdown.render(samples.gated()[0]).split("\n") if row[:3] == "| `"]
    order = ["dp=4,tp=2", "dp=2,tp=1", "dp=1,tp=2", "dp=4,tp=1", "dp=1,tp=1", "dp=2,tp=2"]
    assert [row.split("`")[1] for row in rows] == order
    assert "≥ 300 MiB" in rows[0]
    assert "1.71 GiB" not in rows[0], "a case that ran out has no headroom"
    assert "marginal" in rows[3]


def test_markdown_is_cut_between_blocks_and_under_the_limit():
    made = samples.awkward()
    whole = markdown.render(made)
    size = len(whole.encode())
    assert markdown.render(made, size) == whole
    for limit in [1, *range(60, size, 307), size - 1]:
        cut = markdown.render(made, limit)
        assert len(cut.encode()) <= limit
        if cut:
            assert whole.startswith(cut[: cut.rindex("\n_Cut here")])
            assert [token.type for token in parsed(cut)[-3:-1]] == ["paragraph_open", "inline"]


def test_markdown_keeps_text_as_text():
    for made in (samples.awkward(), run(searches=[samples.commits(samples.AWKWARD)])):
        tokens = parsed(markdown.render(made))
        inline = [child for token in tokens for child in token.children or []]
        kinds = {token.type for token in tokens + inline}
        assert not kinds & {"html_block", "html_inline", "link_open", "em_open"}
        assert not set("@$<\x1b") & set("".join(t.content for t in inline if t.type == "text"))
    tokens = parsed(markdown.render(samples.awkward()))
    cells = [tokens[i + 1].children for i, t in enumerate(tokens) if t.type == "td_open"]
    assert cells[0][0].content.startswith(f"prompt={samples.MARKUP} # f \\x1b[31m")


def test_junit_counts_each_outcome_and_keeps_text_as_text():
    made = samples.awkward()
    made.cases += [case({"n": 3}, "timeout"), case({"n": 4}, "skipped", notes=["GPU in use."])]
    root = ElementTree.fromstring(junit.render(made).encode())
    counts = {name: root.get(name) for name in ("tests", "failures", "errors", "skipped")}
    assert counts == {"tests": "7", "failures": "1", "errors": "1", "skipped": "1"}
    test = root.find("testsuite/testcase")
    assert test.get("name") == printable(made.cases[0].id)
    assert samples.MARKUP in test.find("failure").text
    assert test.find("properties/property[@name='graph_bytes']").get("value") == str(300 * MiB)


def test_the_grid_crosses_the_axes_and_holds_every_case_once():
    cases = samples.crossed(dp=[1, 2, 4, 8], model=["a", "b"], tp=[1, 2])
    (found,) = grid.grids(Summary(run(cases)).entries)
    assert len(found.rows) * len(found.columns) == len(cases)
    for (row, column), (entry,) in found.cells.items():
        named = dict(zip(found.row_axes + found.column_axes, row + column, strict=True))
        assert named == {name: str(value) for name, value in entry.case.params.items()}
    shades = [grid.shade(case({}, graphs=size * MiB)) for size in (300, 1200, 2000)]
    assert shades == ["room2", "room1", "room0"]


def test_parts_count_nothing_twice_and_leave_the_headroom():
    passed, failed = case({}), case({}, "oom")
    parts = memory.parts(passed, passed.ranks[0])
    assert parts["non-torch"] == 400 * MiB, "40 MiB of it is the driver's share of graphs"
    assert sum(parts.values()) == samples.CARD - passed.metrics.min_headroom_bytes
    passed.ranks[0].metrics.activation_peak_bytes = 5 * GiB
    assert sum(memory.parts(passed, passed.ranks[0]).values()) == sum(parts.values())
    parts = memory.parts(failed, failed.ranks[0])
    assert parts["refused"] == GiB
    assert sum(parts.values()) > samples.CARD


def test_a_thousand_cases_make_a_small_page():
    cases = samples.crossed(a=range(10), b=range(10), c=range(10))
    few, many = (len(html.render(run(each))) for each in (cases[:10], cases))
    assert many - few < 1000 * 8000


def test_a_report_of_one_case_is_small_and_keeps_its_licences():
    page = html.render(samples.run([samples.case({"dp": 2})]))
    assert len(page.encode()) < 1_500_000
    assert "Plotly, Inc." in page
    assert "Bundled license information" in page
