import io
import json
from pathlib import Path

import pytest

from harness.errors import BadInput
from harness.report.terminal import console, print_run
from harness.results.folder import RunFolder
from harness.units import GiB
from tests.support import ROOT, harness, harness_json, log_of, write

pytestmark = pytest.mark.slow

MATRIX = """
    name: engine
    emulate: 4xL4
    workload: {kind: reference}
    params: {model: tiny-moe, cuda_graph_sizes: [1, 8, 64], gpu_memory_utilization: 0.45}
    include:
      - {dp: 2, tp: 2, expert_parallel: true}
      - {instances: 2}
      - {cotenant: 15 GiB}
      - {gpu_memory_utilization: 0.002}
    expect:
      - {when: {cotenant: 15 GiB}, status: oom}
      - {when: {instances: 2}, status: oom}
    budgets:
      kv_cache_bytes: {max: 1 GiB}
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    matrix = write(folder / "m.yaml", MATRIX)
    return harness_json("run", matrix, "--emulate", "4xL4", "--out", "a run", cwd=folder, code=1)


def case_with(run, text):
    [case] = [case for case in run["cases"] if text in case["id"]]
    return case


def test_four_ranks_each_report_phases_and_graphs(run):
    case = case_with(run, "dp=2")
    assert (case["status"], case["emulated"], case["unknown_calls"]) == ("pass", True, [])
    assert [rank["rank"] for rank in case["ranks"]] == [0, 1, 2, 3]
    assert len({rank["gpu"] for rank in case["ranks"]}) == 4
    for rank in case["ranks"]:
        assert [row["size"] for row in rank["graphs"]] == [64, 8, 1]
        phases = [phase["phase"] for phase in rank["phases"]]
        assert phases == ["load", "profile", "kv_cache", "capture", "warmup", "serve"]
        unmeasured = [name for name, value in rank["metrics"].items() if value is None]
        assert unmeasured == ["leak_bytes", "retained_bytes", "asleep_bytes"]
    assert case["metrics"]["kv_cache_bytes"] < 10 * GiB  # The worst rank, and no sum.


def test_instances_share_a_gpu_and_the_second_sees_the_first_as_a_neighbour(run):
    first, second = case_with(run, "instances=2")["ranks"]
    assert first["gpu"] == second["gpu"]
    assert (first["instance"], second["instance"]) == (0, 1)
    assert second["neighbour_bytes"] > 9 * GiB
    assert second["metrics"]["kv_tokens"] == first["metrics"]["kv_tokens"]


def test_an_expected_failure_is_no_finding(run):
    case = case_with(run, "cotenant")
    assert (case["status"], case["findings"]) == ("oom", [])
    assert (case["failure"]["kind"], case["failure"]["phase"]) == ("startup_free_memory", "load")
    assert case["metrics"]["graph_bytes"] is None


def test_unexpected_statuses_and_broken_budgets_are_findings(run):
    starved = case_with(run, "0.002")
    assert starved["failure"]["kind"] == "kv_cache_too_small"
    assert [f["message"] for f in starved["findings"]] == ["expected pass, got oom"]
    assert case_with(run, "instances=2")["findings"][0]["message"] == "expected oom, got pass"
    assert [f["metric"] for f in case_with(run, "dp=2")["findings"]] == ["kv_cache_bytes"]


def test_the_run_folder_holds_results_logs_events_and_the_environment(run):
    folder = Path(run["run_dir"])
    assert json.loads(RunFolder.open(folder).run.to_json()) == run
    starved = case_with(run, "0.002")
    assert "KVCacheTooSmall" in log_of(run, starved, "rank0")
    assert len(list((folder / case_with(run, "dp=2")["folder"]).glob("events/*.jsonl"))) == 4
    environment = starved["environment"]
    assert (environment["gpu"], environment["emulated"]) == ("NVIDIA L4", True)
    assert environment["torch"]
    assert environment["driver"]


def test_the_table_fits_100_columns(run):
    output = io.StringIO()
    print_run(console(output), RunFolder.open(Path(run["run_dir"])).run, detail=True)
    *lines, _path = output.getvalue().splitlines()
    assert max(map(len, lines)) <= 100
    assert lines[0] == "engine on emulated 4xL4"
    assert any("kv_cache_too_small on rank 0 during kv_cache" in line for line in lines)


@pytest.mark.parametrize(
    ("content", "message"),
    [('{"schema": 99}', "Upgrade"), ('{"schema": 1', "damaged"), ("[]", "damaged")],
)
def test_a_newer_or_damaged_run_folder_gets_a_message(content, message, tmp_path):
    (tmp_path / "run.json").write_text(content)
    with pytest.raises(BadInput, match=message):
        RunFolder.open(tmp_path)


def test_an_earlier_run_in_the_folder_is_set_aside(tmp_path):
    for name in ("first", "second"):
        RunFolder.create(tmp_path, name, "4xL4", emulated=True)
    [earlier] = (tmp_path / "earlier").iterdir()
    assert [RunFolder.open(path).run.name for path in (earlier, tmp_path)] == ["first", "second"]


def test_init_writes_a_matrix_and_never_over_a_file(tmp_path):
    assert (
        "vram-harness run 'new folder/m.yaml'"
        in harness("init", "new folder/m.yaml", cwd=tmp_path).stdout
    )
    assert len(harness_json("list", "new folder/m.yaml", cwd=tmp_path)["cases"]) == 2
    mine = write(tmp_path / "matrix.yaml", "mine")
    assert "already exists" in harness("init", cwd=tmp_path, code=2).stderr
    assert mine.read_text() == "mine"


def test_list_counts_sizes(tmp_path):
    lines = harness("list", ROOT / "matrices/quickstart.yaml", cwd=tmp_path).stdout.splitlines()
    assert any(line.split()[:2] == ["4", "67"] for line in lines)
    cases = harness_json("list", ROOT / "matrices/quickstart.yaml", cwd=tmp_path)["cases"]
    assert lines[-1] == f"{len(cases)} cases"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--emulate", "2xL4"], "m.yaml:7"),
        (["--emulate", "4xL5"], "L4"),
        (["--emulate", "4xL4", "--real"], "contradict"),
        (["--emulate", "4xL4", "--python", "nowhere/python"], "no Python interpreter"),
    ],
)
def test_bad_input_is_exit_2_before_anything_starts(arguments, message, tmp_path):
    write(tmp_path / "m.yaml", MATRIX)
    assert message in harness("run", "m.yaml", *arguments, cwd=tmp_path, code=2).stderr
    assert not (tmp_path / "vram-runs").exists()


def test_without_a_driver_emulation_is_announced_unless_ci_or_real_forbids_it(no_driver, tmp_path):
    assert "emulated 4xL4" in harness("record", "true", cwd=tmp_path).stderr
    assert "CI is set" in harness("record", "true", cwd=tmp_path, code=3, CI="true").stderr
    assert "--real" in harness("record", "--real", "true", cwd=tmp_path, code=3).stderr


def test_record_needs_no_ray_and_passes_the_streams_through(tmp_path):
    write(tmp_path / "ray.py", "raise ImportError('not installed')")
    command = ["--emulate", "1xL4", "--", "sh", "-c", 'cat; echo "{braces} $0" >&2', "[bold]"]
    done = harness("record", *command, cwd=tmp_path, stdin="typed\n")
    assert done.stdout.startswith("typed\n")
    assert "{braces} [bold]" in done.stderr
