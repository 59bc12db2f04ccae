import subprocess
import sys
from pathlib import Path

import pytest

from harness.units import MiB
from tests.support import environ, harness, harness_json, write

pytestmark = pytest.mark.slow

MATRIX = """
    workload: {kind: command, run: "{python} job.py"}
    tolerances: {non_torch_bytes: {absolute: 48 MiB, relative: 1%}}
"""
JOB = """
    import torch
    {comment}
    def load():
        kept = torch.empty(300 << 20, dtype=torch.uint8, device="cuda")
        table = torch.empty({size} << 20, dtype=torch.uint8, device="cuda")
        return kept
    weights = load()
"""
OPTIONS = ["m.yaml", "--emulate", "1xL4", "--stacks"]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A run, a baseline file made from it, and then a script that takes 64 MiB more."""
    folder = tmp_path_factory.mktemp("gate")
    write(folder / "m.yaml", MATRIX)
    write(folder / "job.py", JOB.format(comment="", size=100))
    base = harness_json("run", *OPTIONS, "--out", "base", "--repeat", "2", cwd=folder)
    assert base["cases"][0]["noise"]["peak_allocated_bytes"] == 0
    harness("baseline", "base", cwd=folder)
    write(folder / "job.py", JOB.format(comment="# The lines\n    # move.", size=164))
    arguments = [*OPTIONS, "--out", "new", "--baseline", "vram-baseline.yaml", "--git-bisect"]
    return folder, harness_json("run", *arguments, cwd=folder, code=1)


def test_a_run_is_gated_by_a_committed_file(project):
    _, run = project
    assert (run["comparison"]["verdict"], run["cases"][0]["status"]) == ("regressed", "pass")
    assert "peak_allocated_bytes" in [finding["metric"] for finding in run["cases"][0]["findings"]]


def test_compare_names_the_line_that_grew_and_no_other(project):
    folder, _ = project
    [case] = harness_json("compare", "base", "new", cwd=folder, code=1)["cases"]
    [line] = case["growth"]["lines"]
    assert (line["file"], line["line"], line["function"], line["bytes"]) == (
        "job.py",
        7,
        "load",
        64 * MiB,
    )
    assert "job.py:7 in load" in harness("compare", "base", "new", cwd=folder, code=1).stdout
    assert "improved" in harness("compare", "new", "base", cwd=folder).stdout


def test_pytorchs_viewer_opens_the_snapshot(project):
    _, run = project
    [snapshot] = Path(run["run_dir"]).glob("cases/*/events/*.pickle")
    viewer = [sys.executable, "-m", "torch.cuda._memory_viz", "trace_plot", snapshot]
    page = snapshot.with_suffix(".html")
    subprocess.run([*viewer, "-o", page], check=True, capture_output=True)
    assert page.stat().st_size > snapshot.stat().st_size


def test_pytest_gates_too(project):
    folder, _ = project
    command = [sys.executable, "-m", "pytest", "m.yaml", "--emulate", "1xL4", "--baseline", "base"]
    done = subprocess.run(command, cwd=folder, env=environ(), capture_output=True, text=True)
    assert done.returncode == 1
    assert "peak_allocated_bytes rose by 64 MiB" in done.stdout


def test_git_bisect_skips_a_commit_that_cannot_run(tmp_path):
    harness("run", "missing.yaml", "--git-bisect", cwd=tmp_path, code=125)
