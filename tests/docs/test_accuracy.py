"""The accuracy page says what was measured, misses included."""

from dataclasses import replace

from benchmarks.accuracy.launch import write_matrix
from benchmarks.accuracy.rows import Row, measured, published
from benchmarks.accuracy.study import matching
from benchmarks.accuracy.tables import PAGE, misses, page, tables
from harness import load_matrix

ROW = Row("tiny", "L4", "vllm", "", {"weights": 1.0, "graphs": 1.0}, {}, release="0.19.0")


def record_of(row, **figures):
    return {"fingerprint": row.fingerprint(), "status": "pass", **figures}


def test_the_page_is_current():
    rows, records = published(), measured()
    labels = {row.label for row in rows}
    assert len(labels) == len(rows) and set(records) <= labels
    assert page(rows, records) == PAGE.read_text(), "run benchmarks/accuracy/study.py --page"


def test_each_row_is_a_matrix_of_one_case(tmp_path):
    for row in published():
        if not row.not_run:
            assert len(load_matrix(write_matrix(row, tmp_path)).cases) == 1, row.label


def test_a_whole_label_picks_one_row_and_a_part_picks_all_that_have_it():
    rows = [ROW, replace(ROW, name="tiny tp=2"), replace(ROW, name="large")]
    assert matching(rows, [ROW.label]) == [ROW]
    assert matching(rows, ["tiny"]) == rows[:2]


def test_a_figure_that_is_off_or_absent_is_a_miss():
    assert misses(ROW, record_of(ROW, weights=1.05, graphs=0.9)) == []
    assert misses(ROW, record_of(ROW, weights=1.06)) == ["Weights", "Graphs"]


def test_an_oom_agrees_only_in_the_same_phase():
    row = replace(ROW, real={"oom": "warmup"})
    assert misses(row, record_of(row, status="oom", phase="warmup")) == []
    assert misses(row, record_of(row, status="oom", phase="capture")) == ["Outcome"]
    assert misses(row, record_of(row)) == ["Outcome"]


def test_fitted_and_outdated_figures_are_shown_but_not_counted():
    fitted, outdated = replace(ROW, name="a", fitted=["graphs"]), replace(ROW, name="b")
    records = {row.label: record_of(row, weights=1.0, graphs=0.8) for row in (ROW, fitted)}
    records[outdated.label] = record_of(replace(outdated, card="T4"), weights=1.0, graphs=0.5)
    found = tables([ROW, fitted, outdated, replace(ROW, name="c")], records)
    assert "| Graphs | 10% | 0 of 1 | -20.0% |" in found["summary"]
    assert "b † | 1.00 / 1.00 | **0.50 / 1.00** |" in found["vllm"]
    assert "| L4, vLLM 0.19.0 | c | Not measured yet |" in found["not-run"]
