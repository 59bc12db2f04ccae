"""The table of cards, in each format."""

import io
import re

import pytest

from harness.report.formats import html, markdown
from harness.report.terminal import console, print_run
from tests.report import samples


def on(box, status="pass", length=32768, **more):
    case = samples.case({"box": box}, status, **more)
    for rank in case.ranks:
        rank.engine_figures["max_model_len"] = length
    if case.environment:
        case.environment.box = box
    return case


def terminal(run):
    print_run(console(page := io.StringIO()), run)
    return page.getvalue()


def words(shown):
    return " ".join(re.sub(r"<[^>]*>|[|`]", " ", shown.partition("Which card?")[2]).split())


@pytest.mark.parametrize("render", [terminal, markdown.render, html.render])
def test_each_card_has_its_verdict_figures_and_doubts(render):
    cases = [
        on("1xH100", profile_checked=True),
        on("1xT4", "oom", profile_checked=False, marginal=True),
        on("1xH20", headroom_bound=True, profile_checked=False),
        on("1xB200", "error"),
        on("1xL4", "skipped"),
    ]
    assert (
        "1xH100 yes 1.71 GiB 200,000 6.1 "
        "1xT4 no: OOM in capture - - - unchecked, marginal "
        "1xH20 yes ≥ 1.71 GiB 200,000 6.1 unchecked "
        "1xB200 unknown: error - - - "
        "1xL4 unknown: skipped - - -"
    ) in words(render(samples.run(cases)))


def test_lengths_that_differ_are_shown_and_a_request_that_nearly_fits_is_not_counted():
    shown = words(terminal(samples.run([on("1xL4", length=100_001), on("1xH100", length=1000)])))
    assert "1.9 of 100,001" in shown
    assert "200.0 of 1,000" in shown


def test_a_cache_that_holds_no_full_length_request_is_not_a_plain_yes():
    shown = words(terminal(samples.run([on("1xL4", length=200_001), on("1xH100", length=200_000)])))
    assert "1xL4 only shorter requests" in shown
    assert "1xH100 yes" in shown


def test_a_commands_own_box_makes_no_table():
    assert "Which card?" not in terminal(samples.run(samples.crossed(box=["1xL4", "small"])))
