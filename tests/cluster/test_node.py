"""One machine's bookkeeping, without Ray."""

import os
import signal
from contextlib import closing

import pytest

from harness.cluster import job
from harness.cluster.node import NodeSettings
from harness.cluster.pool import LocalPool
from harness.cluster.ports import Ports
from harness.emulator import parse_box
from harness.gpus.choice import GpuChoice
from harness.matrix import load_matrix
from harness.results.folder import RunFolder
from harness.run.runner import Runner
from harness.workloads.checkout import Checkout
from harness.workloads.planner import Planner
from tests.support import environ, write

pytestmark = pytest.mark.slow


@pytest.fixture
def run(tmp_path):
    """Runs or resumes a matrix of shell commands, on one GPU."""
    settings = NodeSettings(GpuChoice(parse_box("1xL4", tmp_path), forced=True), environ())

    def run(script, cases, timeout="1m", finish=True):
        write(tmp_path / "job.sh", script)
        text = f"workload: {{kind: command, run: 'sh job.sh {{n}}'}}\nmatrix: {{n: {cases}}}\n"
        matrix = load_matrix(write(tmp_path / "m.yaml", f"{text}timeout: {timeout}"))
        folder = RunFolder.resume(tmp_path / "run", "m", "1xL4", emulated=True)
        folder.set_aside_all_but({case.id for case in matrix.cases})
        results = Runner(pool, folder, Planner(Checkout(tmp_path, None))).run(matrix.cases)
        if finish:
            folder.finish(results)
        return {case.id: case for case in RunFolder.open(folder.path).run.cases}

    with closing(LocalPool(settings)) as pool:
        yield run


def test_launches_never_get_the_same_port():
    with closing(Ports()) as one, closing(Ports()) as other:
        ports = [each.named(str(n)) for n in range(100) for each in (one, other)]
        assert len(set(ports)) == 200
        assert one.named("0") == ports[0]


def test_a_tree_that_will_not_die_fails_its_gpu_and_does_not_hang_the_run(
    run, tmp_path, monkeypatch
):
    monkeypatch.setattr(job, "_DEATH_SECONDS", 0.5)
    # A stopped subreaper looks just like one that waits for a process in the driver.
    try:
        cases = run("echo $PPID > subreaper; sleep 0.2; kill -STOP $PPID", [1, 2], timeout="1s")
    finally:
        os.kill(int((tmp_path / "subreaper").read_text()), signal.SIGCONT)
    assert [case.status for case in cases.values()] == ["skipped"] * 2
    assert all("cannot be killed, and keeps GPU 0" in case.notes[0] for case in cases.values())


def test_a_resumed_run_gives_a_timeout_its_new_time_and_survives_a_kill(run):
    script = "[ -e quick ] || { touch quick; sleep 60; }"
    assert run(script, [1], timeout="1s")["n=1"].status == "timeout"
    assert run(script, [1], timeout="1s")["n=1"].status == "timeout"
    assert run(script, [1], finish=False)["n=1"].status == "pass"


def test_a_resumed_run_sets_aside_the_cases_that_are_gone(run, tmp_path):
    assert run("exit $1", [0, 1])["n=1"].status == "error"
    assert list(run("exit $1", [0])) == ["n=0"]
    assert len(list(tmp_path.glob("run/earlier/removed/*/result.json"))) == 1


def test_the_latest_run_is_one_of_the_same_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    own, _ = (RunFolder.create(None, name, "1xL4", True) for name in ("a", "nightly-a"))
    assert RunFolder.resume(None, "a", "1xL4", True).path == own.path
