"""What the release offered, checked by launching PyTorch, Ray or pytest."""

import re
import shutil
import subprocess
import sys

import pytest

from tests.release.frozen import V1, MiB, lost, lost_keys, read
from tests.support import environ, harness_json, write

pytestmark = pytest.mark.slow

#: A user's tests. They describe the fixture, and what it returned, in `found.json`.
SUITE = """
    import inspect, json, os, sys
    from pathlib import Path

    import pytest

    RELEASED = json.loads(Path("pytest.json").read_text())


    @pytest.mark.vram(gpus=1, box="2xL4")
    def test_the_marker(vram):
        assert [gpu.name for gpu in vram.gpus] == ["NVIDIA L4"]
        assert os.environ["CUDA_VISIBLE_DEVICES"] in ("0", "1")


    def test_the_fixture(vram):
        assert (vram.emulated, len(vram.gpus)) == (True, 2)
        case = vram.case("params.yaml", k="default", batch=3)
        assert (case.id, case.params) == ("batch=3", {"batch": 3, "length": 20})
        assert vram.check(case).status == "pass"
        result = vram.run(case, batch=6)
        assert (result.status, result.failure.kind) == ("oom", "device_oom")
        assert vram.record(sys.executable, "-c", "pass", gpus=1).status == "pass"
        edge = vram.boundary(case, param="batch", low=5, high=6)
        assert [(each.last_pass, each.first_fail) for each in edge.boundaries] == [(5, 6)]
        blame = vram.bisect_params(case, good={"batch": 5}, bad={"batch": 6})
        assert (blame.causes, blame.fixes) == (["batch"], [{"batch": 5}])

        returned = [case, result, result.metrics, result.failure, vram.gpus[0], edge, blame]
        found = {"attributes": {}, "methods": {}}
        for each in returned:
            name = type(each).__name__
            wanted = RELEASED["attributes"][name]
            found["attributes"][name] = [key for key in wanted if hasattr(each, key)]
        for name in RELEASED["methods"]:
            signature = inspect.signature(getattr(vram, name))
            found["methods"][name] = [
                str(each.replace(annotation=each.empty)) for each in signature.parameters.values()
            ]
        Path("found.json").write_text(json.dumps(found))
"""


@pytest.fixture
def project(tmp_path):
    return shutil.copytree(V1 / "project", tmp_path / "project")


def python(*arguments, cwd):
    command = [sys.executable, *arguments]
    done = subprocess.run(
        command, cwd=cwd, env=environ(), capture_output=True, text=True, timeout=400
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def gate(project, *more, code):
    box = ["--emulate", "2x./small.yaml", "--baseline", "vram-baseline.yaml"]
    return harness_json("run", "job.yaml", *box, *more, cwd=project, code=code)


def test_an_unchanged_job_is_green_against_the_released_baseline(project):
    run = gate(project, "--stacks", code=0)
    parts = run["comparison"]["cases"] + run["comparison"]["boundaries"]
    assert [part["verdict"] for part in parts] == ["improved", "same", "same"]
    # The release charged an L4's streams what an H200's take. Nothing else has moved.
    assert {abs(each["new"] - each["base"]) for each in parts[0]["changes"]} == {38 * MiB}
    assert lost_keys("run", run) == []


def test_a_grown_job_is_red_against_the_released_baseline(project):
    matrix = project / "job.yaml"
    # Without its boundary, the matrix needs only one launch.
    matrix.write_text(re.sub(r"boundaries:\n.*\n", "", matrix.read_text()))
    run = gate(project, "-k", "batch=16", "--set", "growth=64", code=1)
    [case] = run["comparison"]["cases"]
    grown = {each["what"]: each["new"] - each["base"] for each in case["changes"] if each["worse"]}
    assert (case["verdict"], grown["weights_bytes"]) == ("regressed", 64 * MiB)
    assert {finding["kind"] for finding in run["cases"][0]["findings"]} == {"regression"}


def test_record_and_vram_probe_on_the_calibrated_profile(project):
    command = ["--emulate", "1x./calibrated.yaml", "--", sys.executable, "job.py", "16"]
    run = harness_json("record", *command, cwd=project)
    [rank] = run["cases"][0]["ranks"]
    assert {"load", "capture"} <= {row["phase"] for row in rank["phases"]}
    rows = [(row["size"], row["mode"], row["phase"]) for row in rank["graphs"]]
    assert rows == [(8, "full", "capture"), (1, "full", "capture")]
    assert (rank["metrics"]["weights_bytes"], rank["metrics"]["kv_tokens"]) == (100 * MiB, 4096)
    assert lost_keys("record", run) == []


def test_boundary(project):
    search = ["--param", "batch", "--between", "10", "11", "--emulate", "2xL4"]
    found = harness_json("boundary", "params.yaml", *search, cwd=project)
    assert [(edge["last_pass"], edge["first_fail"]) for edge in found["boundaries"]] == [(10, 11)]
    assert lost_keys("boundary", found) == []


def test_the_engines_command_line(tmp_path):
    shown = python("-m", "harness.engine", "--help", cwd=tmp_path)
    assert set(read(V1 / "offered/engine.json")) <= set(re.findall(r"--[\w-]+", shown))


def test_pytests_options_ini_key_and_marker(tmp_path):
    shown = python("-m", "pytest", "--help", cwd=tmp_path)
    options = read(V1 / "offered/pytest.json")["options"]
    assert [each for each in options if not re.search(rf"(?m)^  {each}\s", shown)] == []
    assert "vram_matrices (args)" in shown


def test_a_pytest_project(project):
    released = read(shutil.copyfile(V1 / "offered/pytest.json", project / "pytest.json"))
    write(project / "pytest.ini", "[pytest]\nvram_matrices = params.yaml\n")
    write(project / "test_memory.py", SUITE)
    options = ["--emulate", "2xL4", "--vram-out", "run", "--vram-set", "length=20"]
    shown = python("-m", "pytest", "-v", "--strict-markers", *options, cwd=project)
    assert "params.yaml::default PASSED" in shown
    assert "3 passed" in shown
    assert {case["status"] for case in read(project / "run/run.json")["cases"]} == {"pass", "oom"}

    found = read(project / "found.json")
    assert found["attributes"] == released["attributes"]
    for name, old in released["methods"].items():
        new = found["methods"][name]
        added = [each for each in new if each not in old]
        assert [each for each in new if each in old] == old
        assert all("=" in each or "*" in each for each in added), f"{name} requires {added}"
        positional = [each for each in old if not each.startswith("**")]
        assert lost(positional, new[: len(positional)]) == []
