"""What users stored with the release still opens whole, gates and reports."""

import html
import json
import re
import shutil
from dataclasses import asdict
from xml.etree import ElementTree

import pytest
import yaml
from harness.results.baseline import Baseline
from harness.results.events import read_traces

from harness.gpus.profiles import load_profile
from harness.matrix import load_matrix
from harness.results.folder import RunFolder
from tests.release.frozen import V1, MiB, cli, cli_json, lost, lost_keys, read
from tests.support import write

PROJECT, RUNS = V1 / "project", V1 / "runs"
BASELINE = PROJECT / "vram-baseline.yaml"
GREW = "weights_bytes rose by 64 MiB, from 100 MiB to 164 MiB"
#: What every format of report must say about each stored run.
REPORTED = {
    "base": ["batch=16", "batch=256"],
    "gated": ["batch=16", GREW],
    "shard-1": ["tp=2,cuda_graph_sizes=eager"],
    "shard-2": ["tp=1,cuda_graph_sizes=1+2+3+4"],
    "boundary": ["batch=10", "batch=11"],
    "params": ["batch", "length"],
    "commits": ["Keep a larger table", "+200 MiB"],
    "releases": ["engine 1.2"],
    "recorded": ["kv_cache_too_small"],
}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def dumped(model):
    return json.loads(model.model_dump_json(by_alias=True))


@pytest.mark.parametrize("name", REPORTED)
def test_a_run_folder_opens_whole(name):
    stored = read(RUNS / name / "run.json")
    run = RunFolder.open(RUNS / name).run
    assert run.run_dir == str(RUNS / name)
    assert lost(stored | {"run_dir": run.run_dir}, json.loads(run.to_json())) == []


@pytest.mark.parametrize("name", REPORTED)
def test_a_killed_run_opens_whole_from_the_files_of_its_parts(name, tmp_path):
    path = shutil.copytree(RUNS / name, tmp_path / "run")
    emptied = read(path / "run.json") | {"cases": [], "searches": [], "comparison": None}
    (path / "run.json").write_text(json.dumps(emptied))
    folder = RunFolder.open(path)
    results = {each.folder: dumped(each) for each in folder.finished().values()}
    stored = {str(f.parent.relative_to(path)): read(f) for f in path.glob("*/*/result.json")}
    assert stored
    assert lost(stored, results) == []
    searches = [read(file) for file in sorted(path.glob("searches/*.json"))]
    assert lost(searches, [dumped(search) for search in folder.run.searches]) == []


def test_events_open_whole():
    files = list(RUNS.glob("*/*/*/events/*.jsonl"))
    assert files
    for file in files:
        stored = [json.loads(line) for line in file.read_text().splitlines()]
        [trace] = [each for each in read_traces(file.parent) if each.pid == stored[0]["pid"]]
        assert lost(stored, trace.events) == []


def test_printed_json_opens_whole_under_any_name():
    run = Baseline.load(V1 / "printed.json").run
    assert lost(read(V1 / "printed.json"), json.loads(run.to_json())) == []


def test_the_baseline_file_opens_whole():
    stored = yaml.safe_load(BASELINE.read_text())
    assert stored["boundaries"][0]["edges"] == [{"last_pass": 16, "first_fail": 256}]
    assert stored["cases"][-1]["noise"]["peak_allocated_bytes"] == 2 * MiB
    assert lost(stored, yaml.safe_load(Baseline.load(BASELINE).to_yaml())) == []


def test_the_calibrated_profile_opens_whole():
    profile = load_profile("./calibrated.yaml", PROJECT)
    assert lost(read(V1 / "offered/calibrated.json"), profile.model_dump(mode="json")) == []


def test_a_profile_still_extends_a_shipped_card():
    small, card = load_profile("./small.yaml", PROJECT), load_profile("L4", PROJECT)
    changed = {"memory.total": 2048 * MiB, "nvml.hide_processes": True}
    assert small.constants() == card.constants() | changed
    assert (small.name, small.source("memory.total")) == ("small", "a small card fills quickly")


@pytest.mark.parametrize(("matrix", "listed"), read(V1 / "offered/cases.json").items())
def test_a_matrix_has_the_same_ids_and_parameters(matrix, listed):
    cases = load_matrix(V1 / matrix).cases
    assert [{"id": case.id, "params": case.params} for case in cases] == listed


def test_a_matrix_keeps_the_meaning_of_its_other_keys():
    matrix = load_matrix(PROJECT / "job.yaml")
    fits, fails = matrix.cases
    assert (matrix.name, matrix.emulate) == ("job", "2x./small.yaml")
    assert (fits.timeout, fits.host_memory) == (300, 1024 * MiB)
    assert [case.expected_status("NVIDIA L4") for case in matrix.cases] == ["pass", "oom"]
    assert fails.expected_kind("NVIDIA L4") == "device_oom"
    assert fits.budgets["graph_bytes"].max == 1024 * MiB
    assert fits.budgets["min_headroom_bytes"].min == 64 * MiB
    assert ([rule.param for rule in fits.boundaries], fails.boundaries) == (["batch"], [])
    workload = fits.resolve("python", PROJECT, None)
    assert (workload.run, workload.cwd) == (["python", "job.py", "16"], str(PROJECT))
    assert (workload.launch, workload.env) == ("once", {"GROWTH_MIB": "0"})


def test_the_recorded_matrix_opens_whole(tmp_path):
    # It names its model by a full path, which must exist.
    text = (RUNS / "recorded/matrix.yaml").read_text().replace("/project", str(PROJECT))
    [case] = load_matrix(write(tmp_path / "matrix.yaml", text)).cases
    stored = yaml.safe_load(text)
    assert lost(stored["params"], case.params) == []
    assert lost(stored["workload"], asdict(case.workload)) == []
    assert (case.workload.kind, case.graph_sizes) == ("vllm", [])


@pytest.mark.parametrize(
    "base", [RUNS / "base", V1 / "printed.json", BASELINE], ids=lambda p: p.name
)
def test_each_form_of_baseline_gates(base):
    same = cli_json("compare", base, RUNS / "base")
    assert [part["verdict"] for part in same["cases"] + same["boundaries"]] == ["same"] * 3
    grown = cli_json("compare", base, RUNS / "gated", code=1)
    assert grown["verdict"] == "regressed"
    assert GREW in [change["message"] for change in grown["cases"][0]["changes"]]


def test_compare_finds_all_that_the_release_found():
    found = cli_json("compare", RUNS / "base", RUNS / "gated", code=1)
    assert found["cases"][0]["growth"]["lines"][0]["file"] == "job.py"
    assert lost(read(RUNS / "gated/run.json")["comparison"], found) == []
    assert lost_keys("compare", found) == []


def test_an_unchanged_run_changes_no_line_of_the_baseline_file(tmp_path):
    file = shutil.copy(BASELINE, tmp_path)
    assert "holds 3 cases" in cli("baseline", RUNS / "base")
    with open(file) as updated:
        assert updated.read() == BASELINE.read_text()


def test_growth_can_be_accepted_into_the_baseline_file(tmp_path):
    file = shutil.copy(BASELINE, tmp_path)
    cli("baseline", RUNS / "gated")
    assert cli_json("compare", file, RUNS / "gated")["verdict"] == "same"


def test_shards_merge_whole(tmp_path):
    shards = [RUNS / "shard-1", RUNS / "shard-2"]
    run = cli_json("merge", *shards, "--out", "whole")
    stored = [case for shard in reversed(shards) for case in read(shard / "run.json")["cases"]]
    assert lost(stored, run["cases"]) == []
    assert all(list(tmp_path.glob(f"whole/{case['folder']}/logs/*.log")) for case in stored)
    assert lost_keys("merge", run) == []


def test_a_lost_shard_still_shows():
    run = cli_json("merge", RUNS / "shard-1", code=3)
    assert [case["status"] for case in run["cases"]] == ["skipped", "pass"]


@pytest.mark.parametrize("form", ["markdown", "junit", "html"])
@pytest.mark.parametrize("name", REPORTED)
def test_every_run_reports(name, form):
    text = cli("report", RUNS / name, "--format", form)
    if form == "junit":
        assert ElementTree.fromstring(text).findall(".//testcase")
    # The scripts hold plotly.js, in which almost any word can be found.
    shown = html.unescape(re.sub(r"(?s)<script.*?</script>", "", text))
    assert [each for each in ["emulated", *REPORTED[name]] if each not in shown] == []


def test_printed_json_reports_its_metrics_as_junit_properties(tmp_path):
    cli("report", V1 / "printed.json", "-o", "junit.xml")
    root = ElementTree.parse(tmp_path / "junit.xml")
    found = root.findall(".//testcase[@name='batch=16']//property")
    metrics = read(V1 / "printed.json")["cases"][0]["metrics"]
    stored = {name: str(value) for name, value in metrics.items() if value is not None}
    assert lost(stored, {each.get("name"): each.get("value") for each in found}) == []
    assert root.findall(".//failure") == []


def test_a_report_against_the_baseline_file_fails_the_case_that_grew():
    arguments = ["--baseline", BASELINE, "--format", "junit"]
    root = ElementTree.fromstring(cli("report", RUNS / "gated", *arguments))
    [failure] = root.findall(".//testcase[@name='batch=16']/failure")
    assert GREW in failure.text
