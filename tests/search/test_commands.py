"""Searches end to end. Most use a shell script that only words an OOM, which starts at once."""

import json
import signal
from pathlib import Path

import pytest

from harness.results.folder import RunFolder
from tests.support import eventually, harness, harness_json, start_harness, torch_script, write

pytestmark = pytest.mark.slow

BOX = ("--emulate", "2xL4")
JOB = """
    echo "$*" >> launches
    while [ -e "hold-$1" ]; do sleep 0.1; done
    [ "$3" = crash ] && [ "$1" -gt 4 ] && echo "ValueError: too many" && exit 1
    [ $(($1 * $2)) -le 20 ] && exit 0
    echo "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB."
    exit 1
"""
MATRIX = """
    workload: {kind: command, run: [sh, job.sh, "{batch}", "{width}", "{mode}"]}
    params: {width: 4, mode: plain}
"""


@pytest.fixture
def project(tmp_path):
    write(tmp_path / "job.sh", JOB)
    write(tmp_path / "m.yaml", MATRIX)
    return tmp_path


def launched(project):
    file = project / "launches"
    return file.read_text().splitlines() if file.exists() else []


def test_headroom_leads_to_the_edge_of_a_torch_script(tmp_path):
    torch_script(tmp_path / "job.py", "mib(50 * int(sys.argv[1]))")
    write(tmp_path / "m.yaml", 'workload: {kind: command, run: ["{python}", job.py, "{batch}"]}')
    search = ("--param", "batch", "--between", 1, 1000)
    found = harness_json("boundary", "m.yaml", *search, *BOX, cwd=tmp_path)
    [edge] = found["boundaries"]
    assert edge["first_fail"] == edge["last_pass"] + 1
    assert 0 <= edge["headroom_bytes"] < 50 << 20
    assert edge["failure"]["kind"] == "device_oom"
    assert found["launches"] <= 6


def test_an_interrupted_search_continues(project):
    search = ("m.yaml", "--param", "batch", "--between", 1, 9, "--out", "run", *BOX)
    hold = write(project / "hold-5", "")
    process = start_harness("boundary", *search, cwd=project)
    eventually(lambda: "5 4 plain" in launched(project))
    process.send_signal(signal.SIGINT)
    assert "--resume" in process.communicate(timeout=60)[1]
    assert process.returncode == 130
    [unfinished] = RunFolder.open(project / "run").run.searches
    assert (len(unfinished.probes), unfinished.boundaries) == (2, [])

    hold.unlink()
    (project / "launches").unlink()
    found = harness_json("boundary", *search, "--resume", "--repeat", 2, cwd=project)
    assert [(edge["last_pass"], edge["first_fail"]) for edge in found["boundaries"]] == [(5, 6)]
    batches = sorted(int(line.split()[0]) for line in launched(project))
    assert (batches, found["launches"]) == ([5, 5, 6, 6, 7], 5)


def test_a_run_records_declared_boundaries_apart_from_its_cases(project):
    rules = """\
    matrix: {batch: [1], mode: [plain, crash]}
    boundaries: [{param: batch, between: [1, 8]}]
    """
    write(project / "m.yaml", MATRIX.replace(", mode: plain", "") + rules)
    run = harness_json("run", "m.yaml", *BOX, cwd=project)
    assert [(case["status"], case["findings"]) for case in run["cases"]] == [("pass", [])] * 2
    crash, plain = run["searches"]
    assert (crash["boundaries"], "ValueError" in crash["inconclusive"]) == ([], True)
    assert [edge["last_pass"] for edge in plain["boundaries"]] == [5]
    assert len(launched(project)) == len(set(launched(project)))
    folder = Path(run["run_dir"])
    assert json.loads(RunFolder.open(folder).run.to_json()) == run
    assert all((folder / probe["folder"] / "result.json").exists() for probe in plain["probes"])


def test_two_settings_that_fail_only_together(project):
    good = ("--good", "batch=2", "--good", "width=2")
    bad = ("--bad", "batch=6", "--bad", "width=5", "--bad", "mode=other")
    done = harness("bisect", "params", "m.yaml", *good, *bad, *BOX, "--json", cwd=project)
    found = json.loads(done.stdout)
    assert (found["causes"], found["fixes"]) == (["batch", "width"], [{"batch": 4}, {"width": 3}])
    assert found["launches"] == len(launched(project)) == len(set(launched(project)))
    assert "Either is enough" in done.stderr


def test_bad_input_costs_no_launch(project):
    search = ("--set", "batch=1", "--param", "bacth", "--between", 1, 9)
    done = harness("boundary", "m.yaml", *search, *BOX, cwd=project, code=2)
    assert "Did you mean 'batch'?" in done.stderr
    assert not launched(project)
