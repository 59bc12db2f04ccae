"""The manual's table of model kinds says what was run."""

import pytest

from benchmarks.kinds.study import PAGE, STUDY, cell, page, write_matrix
from harness import load_matrix


def test_the_page_is_current():
    assert page() == PAGE.read_text(), "run benchmarks/kinds/study.py"


@pytest.mark.parametrize("engine", STUDY["engines"])
def test_each_kind_is_a_matrix_of_one_case(tmp_path, engine):
    for name in STUDY["kinds"]:
        [case] = load_matrix(write_matrix(engine, "1.0", name, tmp_path)).cases
        assert case.params["model"] == f"./{name}"


def test_only_an_engine_that_served_is_said_to_run():
    passed = {"status": "pass", "scheduled_tokens": 70, "weights_bytes": 3 << 20}
    assert cell(passed) == "Runs, 3 MiB"
    assert cell(passed | {"scheduled_tokens": 0}).startswith("**Starts**")
    assert cell(passed | {"status": "error", "phase": "load"}) == "**Fails** in load"
    assert cell(None) == "Not run"
