import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

from harness.report.formats import html
from harness.report.formats.html import trend
from harness.report.summary import printable
from tests.report import lifetimes, samples
from tests.trend import histories

pytestmark = pytest.mark.slow

BROWSERS = ("chromium", "chromium-browser", "google-chrome")
TRACES = "charts => charts.map(c => Object.fromEntries(c.data.map(t => [t.name, t])))"


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, BROWSERS)), None)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a report, and fails the test if the page complains or asks for anything."""
    file, complaints, requests = tmp_path / "report.html", [], []
    page = browser.new_page(offline=True)
    page.set_default_timeout(300_000)
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(str(error)))
    page.on("request", lambda request: requests.append(request.url))

    def opened(*arguments, render=html.render):
        file.write_text(render(*arguments), encoding="utf-8")
        page.goto(file.as_uri())
        return page

    yield opened
    page.close()
    assert not complaints
    assert requests == [file.as_uri()]


def test_a_click_in_the_grid_opens_the_case_beside_its_baseline(show):
    page = show(*samples.gated())
    assert page.inner_text("h1") == "4 of 6 cases regressed"
    assert page.inner_text("#case h2") == "dp=4,tp=2"
    assert page.locator(".timeline, .listing").count() == 0, "these cases have none to show"
    parts, phases, _ = page.eval_on_selector_all(".js-plotly-plot", TRACES)
    assert parts["Refused"]["x"] == [1, 0, 0, 0]
    assert phases["OOM"]["x"] == [1]

    page.click(".tile[title^='dp=2,tp=1']")
    page.wait_for_selector("#case h2:has-text('dp=2,tp=1')")
    assert "300 MiB\t+600 MiB" in page.inner_text("#case tr:has-text('Graphs')")
    parts, _, graphs = page.eval_on_selector_all(".js-plotly-plot", TRACES)
    assert parts["Graphs"]["y"][:2] == ["rank 0", "rank 0, baseline"]
    assert graphs["full, ranks 0, 1"]["y"] == [870, 10, 10, 10]
    assert graphs["full, baseline"]["y"] == [270, 10, 10, 10]

    page.check(".total")
    graphs = page.eval_on_selector_all(".js-plotly-plot", TRACES)[-1]
    assert graphs["full, ranks 0, 1"]["y"] == [870, 880, 890, 900]
    page.fill("#filter", "dp=4 marginal")
    assert page.locator("#all tbody tr:visible").count() == 1


def test_searches_are_drawn_and_text_stays_text(show):
    page = show(samples.awkward())
    history, boundary = page.eval_on_selector_all(".search .js-plotly-plot", TRACES)
    assert history["passes"]["y"] == [300, 300, 500, 500, 500]
    assert history["OOM"]["x"] == [16]
    assert boundary["passes"]["y"] == [40, 1]
    assert page.locator(".search svg text:text-is('0909090909')").count() == 1

    assert page.locator("#x").count() == 0
    assert page.text_content(".where strong") == printable(samples.AWKWARD)
    assert samples.MARKUP in page.text_content("#case .facts")
    assert samples.MARKUP in page.locator(".search .xtitle").last.text_content()


def hovered(page, share, subplot="xy"):
    """The label that appears with the pointer this far along memory over time, or its strips."""
    area = page.locator(f".timeline .nsewdrag[data-subplot={subplot}]")
    box = area.bounding_box()
    area.hover(position={"x": share * box["width"], "y": box["height"] / 2})
    return page.text_content(".timeline .hovertext")


def test_memory_over_time_comes_first_with_every_rank_and_the_baseline(show):
    page = show(*lifetimes.against_baseline(ranks=8))
    assert page.locator("#case figure h4").first.inner_text().startswith("Memory over time")
    assert page.input_value(".rank") == "rank 7", "the one that leaks"
    names = page.eval_on_selector(".timeline .chart", "chart => chart.data.map(t => t.name)")
    assert names.count("Other ranks' totals") == 7
    drawn = page.eval_on_selector_all(".js-plotly-plot", TRACES)[0]
    assert drawn["Allocated"]["y"][-1] == 6 + 200 / 1024
    assert drawn["Non-torch"]["y"][-1] == 7.25 + 200 / 1024
    assert drawn["rounds"]["x"] == pytest.approx(range(7, 17))
    assert drawn["Baseline's total"]["x"] == pytest.approx(drawn["Allocated"]["x"])
    assert page.locator(".timeline .bartext").all_text_contents() == ["load", "serve"]
    assert all(
        text.bounding_box()["width"] > 20 for text in page.locator(".timeline .bartext").all()
    )
    assert hovered(page, 0.5) == (
        "rank 7 at 9.00 s, serve, after round 3Total 7.31 GiBNon-torch 256 MiB"
        "Reserved 7.06 GiBAllocated 6.06 GiBBaseline's total, about 7.25 GiB"
    )

    page.select_option(".rank", "rank 0")
    page.check(".spread")
    drawn = page.eval_on_selector_all(".js-plotly-plot", TRACES)[0]
    assert drawn["Allocated"]["y"][-1] == 6
    load, serve = drawn["phases"]["x"]
    assert serve / load != pytest.approx(10 / 4)
    assert "not to scale" in page.text_content(".timeline .xtitle")
    assert "rank 7\t20 MiB\t10\tabout 1,234" in page.inner_text(".listing:has-text('Rounds left')")


def test_tests_and_the_oom_are_marked_and_their_text_stays_text(show):
    lone = lifetimes.served({"points": 1}, ranks=1)
    lone.ranks[0].timeline, lone.ranks[0].marks = [lifetimes.point(3, 2**30)], []
    page = show(samples.run([lifetimes.suite(name=samples.AWKWARD), lone]))
    drawn = page.eval_on_selector_all(".js-plotly-plot", TRACES)[0]
    assert drawn["tests"]["base"] == pytest.approx(range(6))
    assert drawn["Caught OOM"]["x"] == pytest.approx([5.25])
    assert drawn["OOM"]["x"] == pytest.approx([5.5])
    assert drawn["OOM"]["text"] == ["OOM, asking for 1.00 GiB"]
    assert f"tests/test_model.py::{samples.MARKUP}" in hovered(page, 0.45)
    page.wait_for_timeout(100)  # plotly.js passes over a move that follows another at once.
    assert "[2]left 600 MiB behind" in hovered(page, 0.45, "xy2")
    assert page.locator("#x").count() == 0
    assert samples.MARKUP in page.text_content(".listing:has-text('left memory behind') .held")

    page.emulate_media(color_scheme="dark")
    page.click(".tile[title^='points=1']")
    page.wait_for_selector("#case h2:has-text('points=1')")
    assert "Allocated 1.00 GiB" in hovered(page, 0.5)
    assert page.locator(".timeline .js-fill").first.bounding_box()["width"] > 5


def test_a_trend_names_its_steps_and_its_creep_and_draws_them(show, tmp_path):
    project = histories.two_steps_and_a_creep(tmp_path, subject=samples.MARKUP)
    project.keep(5, histories.case(status="oom", name=samples.MARKUP), lane="other")
    page, short = show(project.trend(), render=trend.render), [c[:10] for c in project.commits]
    assert page.inner_text("h1") == "2 steps and 1 creep"
    gap, creep, step = page.locator(".step h3").all_inner_texts()
    assert gap == f"Step in 5 commits, {short[117]}..{short[122]}"
    assert creep == f"Creep over 48 commits, {short[50]}..{short[98]}"
    assert step.startswith(f"Step at {short[30]} {samples.MARKUP}")
    assert f"--good {project.commits[117]}" in page.inner_text(".command:visible")

    figure = page.locator("figure[data-metric=graph_bytes]")
    [drawn] = figure.locator(".chart").evaluate_all(TRACES)
    assert drawn["Worst rank"]["y"][-22:-19] == [512, None, 712], "the line stops at the break"
    assert drawn["Budget: at most 800 MiB"]["y"] == [800, 800]
    for label in (f"{short[30]} +100 MiB", "creep +48 MiB", "PyTorch from 2.8 to 2.9"):
        assert label in figure.text_content()
    assert "Weights" in page.inner_text("#steady")

    page.click("#all a:has-text('script')")
    page.wait_for_selector(".legendtext:text-is('Failed')")
    assert page.locator("#x").count() == 0
