"""Launches through the real Ray. The jobs import no torch, so that many fit in one run."""

import itertools
import json
import sys
from pathlib import Path

import psutil
import pytest

from harness.results.folder import RunFolder
from tests.support import alive, by_param, eventually, harness_json, log_of, start_harness, write

pytestmark = pytest.mark.slow

FAULTS = """
    import os, signal, subprocess, sys, time
    fault, rank = sys.argv[1], int(os.environ["RANK"])
    print("pid", os.getpid())
    if fault == "daemon":
        child = subprocess.Popen(["sleep", "600"], start_new_session=True)
        print("pid", child.pid)
    elif fault == "flood":
        while rank == 0:
            print("x" * 100_000)
    elif rank == 0:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        time.sleep(600)
    elif fault == "exit":
        sys.exit(7)
    elif fault == "segfault":
        os.kill(os.getpid(), signal.SIGSEGV)
    elif fault == "stuck":
        import threading
        threading.Thread(target=time.sleep, args=[600]).start()
        raise ValueError("first")
"""


@pytest.fixture(scope="module")
def faults(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faults")
    write(folder / "job.py", FAULTS)
    matrix = write(
        folder / "m.yaml",
        """
        workload: {kind: command, run: "{python} job.py {fault}", launch: per_rank}
        params: {gpus: 2}
        matrix: {fault: [stuck, flood, exit, segfault, daemon]}
        timeout: 10s
        """,
    )
    return harness_json("run", matrix, "--emulate", "4xL4", cwd=folder, code=1)


@pytest.mark.parametrize(
    ("fault", "message"),
    [("exit", "code 7"), ("segfault", "SIGSEGV"), ("stuck", "ValueError: first")],
)
def test_the_first_failure_is_blamed_and_its_peer_stopped(faults, fault, message):
    case = by_param(faults, "fault")[fault]
    assert (case["status"], case["failure"]["rank"]) == ("error", 1)
    assert message in case["failure"]["message"]


def test_endless_output_times_out_with_a_bounded_log(faults):
    case = by_param(faults, "fault")["flood"]
    log = log_of(faults, case, "rank0")
    assert case["status"] == "timeout"
    assert "[vram-harness left out" in log
    assert len(log) < 34 << 20


def test_no_process_survives_not_even_a_daemon(faults):
    assert by_param(faults, "fault")["daemon"]["status"] == "pass"
    logs = [log_of(faults, case, f"rank{n}") for case in faults["cases"] for n in (0, 1)]
    pids = [int(line[4:]) for log in logs for line in log.splitlines() if line.startswith("pid ")]
    assert len(pids) == 12
    assert not any(map(alive, pids))


def test_cases_share_the_box_but_never_a_gpu_and_ray_stays_on_loopback(tmp_path):
    write(
        tmp_path / "job.py",
        """
        import json, os, sys, time
        start = time.time()
        open("started", "w")
        while not os.path.exists("go"):
            time.sleep(0.05)
        time.sleep(1)
        json.dump([start, time.time(), dict(os.environ)], open(f"{sys.argv[1]}.json", "w"))
        """,
    )
    matrix = write(
        tmp_path / "m.yaml",
        """
        workload: {kind: command, run: "{python} job.py {gpus}-{copy}", launch: once}
        matrix: {gpus: [1, 2, 3], copy: [a, b]}
        host_memory: 50 MiB
        """,
    )
    run = start_harness(
        "run", matrix, "--emulate", "4xL4", cwd=tmp_path, CUDA_VISIBLE_DEVICES="1,2,3"
    )
    eventually((tmp_path / "started").exists)
    family = psutil.Process(run.pid).children(recursive=True)
    sockets = [s for process in family if alive(process.pid) for s in process.net_connections()]
    assert "raylet" in [process.name() for process in family if alive(process.pid)]
    (tmp_path / "go").touch()
    assert run.wait(120) == 0, run.communicate()

    addresses = {end.ip for socket in sockets for end in (socket.laddr, socket.raddr) if end}
    assert addresses
    assert addresses <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
    eventually(lambda: not any(alive(process.pid) for process in family), 10)

    jobs = [json.loads(file.read_text()) for file in tmp_path.glob("*.json")]
    gpus = [set(env["CUDA_VISIBLE_DEVICES"].split(",")) for *_, env in jobs]
    together = [
        (a, b)
        for (a, one), (b, other) in itertools.combinations(zip(gpus, jobs, strict=True), 2)
        if one[0] < other[1] and other[0] < one[1]
    ]
    assert together
    assert all(a.isdisjoint(b) for a, b in together)
    assert set().union(*gpus) == {"1", "2", "3"}
    env = jobs[0][2]
    assert env["HOME"] == str(Path.home())
    assert not [name for name in env if name.startswith("RAY_")]


@pytest.mark.parametrize(("signal", "code"), [(2, 130), (15, 130), (9, -9)])
@pytest.mark.sampled(1)
def test_a_signal_leaves_nothing_behind_and_loses_nothing_finished(signal, code, tmp_path):
    write(
        tmp_path / "job.py",
        """
        import os, sys, time
        if sys.argv[1] == "slow":
            open("pid", "w").write(str(os.getpid()))
            time.sleep(600)
        """,
    )
    matrix = write(
        tmp_path / "m.yaml",
        f"""
        workload: {{kind: command, run: ["{sys.executable}", job.py, "{{speed}}"]}}
        matrix: {{speed: [quick, slow, never]}}
        """,
    )
    run = start_harness("run", matrix, "--emulate", "1xL4", "--out", "run", cwd=tmp_path)
    pid = int(eventually(lambda: (tmp_path / "pid").exists() and (tmp_path / "pid").read_text()))
    eventually(lambda: list(tmp_path.glob("run/cases/*/result.json")))
    family = psutil.Process(run.pid).children(recursive=True)
    scratch = {
        Path(*Path(value.split(":")[0]).parts[:-1])
        for name, value in psutil.Process(pid).environ().items()
        if name in ("PYTHONPATH", "VRAM_EMULATOR_BOX")
    }
    assert all(folder.exists() for folder in scratch)

    run.send_signal(signal)
    assert run.wait(30) == code
    eventually(lambda: not any(map(alive, [pid, *(process.pid for process in family)])), 10)
    eventually(lambda: not any(folder.exists() for folder in scratch), 10)

    statuses = {case.id: case.status for case in RunFolder.open(tmp_path / "run").run.cases}
    assert statuses.pop("speed=quick") == "pass"
    assert set(statuses.values()) <= {"skipped"}
