"""Faults of the machine and of Ray: a clear status, nothing finished lost, nothing left behind."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

from harness.results.folder import RunFolder
from tests.support import (
    HARNESS,
    environ,
    eventually,
    harness,
    harness_json,
    log_of,
    start_harness,
    torch_script,
    write,
)

pytestmark = pytest.mark.slow


def test_a_hang_in_a_collective_saves_every_ranks_stack(machine, tmp_path):
    real = machine(2)
    torch_script(
        tmp_path / "job.py",
        """
        import torch.distributed as dist
        def wait_for_the_other():
            dist.all_reduce(x)
            torch.cuda.synchronize()
        def never_join():
            time.sleep(600)
        torch.cuda.set_device(rank := int(os.environ["RANK"]))
        dist.init_process_group("nccl")
        dist.all_reduce(x := mib(100))
        [wait_for_the_other, never_join][rank]()
        """,
    )
    matrix = write(
        tmp_path / "m.yaml",
        """
        workload: {kind: command, run: "{python} job.py", launch: per_rank}
        params: {gpus: 2}
        timeout: 30s
        """,
    )
    run = harness_json("run", matrix, "--real", cwd=tmp_path, code=1, **real.env)
    [case] = run["cases"]
    assert case["status"] == "timeout"
    assert "in wait_for_the_other" in log_of(run, case, "rank0")
    assert "in never_join" in log_of(run, case, "rank1")
    assert [rank["metrics"]["peak_allocated_bytes"] for rank in case["ranks"]] == [100 << 20] * 2
    real.assert_clean()


#: The second case holds GPU memory until it is killed, unless the file `calm` exists.
THREE_CASES = """
    workload: {kind: command, run: "{python} job.py {n}"}
    matrix: {n: [1, 2, 3]}
"""
JOB = """
    import ctypes, os, sys, time
    print(sys.argv[1], file=open("launches", "a"))
    if sys.argv[1] == "2" and not os.path.exists("calm"):
        ctypes.CDLL(None).cudaMalloc(ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(1 << 30))
        open("holding", "w")
        time.sleep(600)
"""


def statuses(folder):
    return [case.status for case in RunFolder.open(folder).run.cases]


@pytest.mark.parametrize(
    ("victim", "third"),
    [("ray::_NodeActor", "pass"), ("raylet", "skipped"), ("gcs_server", "skipped")],
)
@pytest.mark.sampled(1)
def test_a_death_in_ray_is_exit_3_and_the_run_resumes(victim, third, machine, tmp_path):
    real = machine(1)
    write(tmp_path / "job.py", JOB)
    command = ["run", write(tmp_path / "m.yaml", THREE_CASES), "--real", "--out", "run"]
    run = start_harness(*command, cwd=tmp_path, **real.env)
    eventually((tmp_path / "holding").exists)
    family = psutil.Process(run.pid).children(recursive=True)
    [process] = [process for process in family if process.name().startswith(victim)]
    process.kill()

    output = "".join(run.communicate(timeout=60))
    assert run.returncode == 3, output
    assert "Ray" in output
    assert "Traceback" not in output
    assert statuses(tmp_path / "run") == ["pass", "skipped", third]
    real.assert_clean(family)

    (tmp_path / "calm").touch()
    harness(*command, "--resume", cwd=tmp_path, **real.env)
    assert sorted((tmp_path / "launches").read_text().split()) == ["1", "2", "2", "3"]


@pytest.mark.parametrize("whom", ["group", "every process"])
@pytest.mark.sampled(1)
def test_a_job_managers_sigterm_is_an_interruption_and_blames_no_case(whom, machine, tmp_path):
    real = machine(1)
    write(tmp_path / "job.py", JOB)
    command = ["run", write(tmp_path / "m.yaml", THREE_CASES), "--real", "--out", "run"]
    run = start_harness(*command, cwd=tmp_path, own_group=True, **real.env)
    eventually((tmp_path / "holding").exists)
    family = psutil.Process(run.pid).children(recursive=True)
    for process in real.processes() if whom == "every process" else []:
        if process.pid != run.pid and process not in family:
            with suppress(psutil.NoSuchProcess):
                process.terminate()
    os.killpg(run.pid, signal.SIGTERM)

    output = "".join(run.communicate(timeout=40))
    assert run.returncode == 130, output
    assert "has died" not in output
    assert statuses(tmp_path / "run") == ["pass", "skipped", "skipped"]
    real.assert_clean(family)


def start_isolated(isolated, real, folder):
    """Should a Ray with its default settings start after all, it can reach nothing."""
    write(folder / "job.py", f"import signal; signal.signal(15, signal.SIG_IGN)\nif 1:{JOB}")
    write(folder / "m.yaml", THREE_CASES)
    command = [*isolated, *HARNESS, "run", "m.yaml", "--real", "--out", "run"]
    env = environ(**real.env)
    return subprocess.Popen(
        command, cwd=folder, env=env, stderr=subprocess.PIPE, text=True, start_new_session=True
    )


def test_more_ctrl_cs_do_not_break_off_the_clean_up(machine, isolated, tmp_path):
    real = machine(1)
    run = start_isolated(isolated, real, tmp_path)
    eventually((tmp_path / "holding").exists)
    family = psutil.Process(run.pid).children(recursive=True)
    for _ in range(5):
        run.send_signal(signal.SIGINT)
        time.sleep(0.2)
    errors = run.communicate(timeout=60)[1]
    assert (run.returncode, "Traceback" in errors) == (130, False), errors
    assert statuses(tmp_path / "run") == ["pass", "skipped", "skipped"]
    real.assert_clean(family)


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.sampled(1)
def test_sigterm_while_ray_starts_is_an_interruption(send, machine, isolated, tmp_path):
    real = machine(1)
    run = start_isolated(isolated, real, tmp_path)

    def agents():
        with suppress(psutil.NoSuchProcess):
            children = psutil.Process(run.pid).children()
            return [p for child in children if child.name() == "raylet" for p in child.children()]

    family = eventually(agents)
    send(run.pid, signal.SIGTERM)
    errors = run.communicate(timeout=25)[1]
    assert (run.returncode, "Traceback" in errors) == (130, False), errors
    real.assert_clean(family)


def test_no_ray_starts_by_itself_after_ours_has_ended(isolated):
    program = """if 1:
        import ray
        from harness.cluster.ray_start import private_cluster
        with private_cluster(1):
            pass
        try:
            ray.nodes()
        except ray.exceptions.RaySystemError:
            print("refused", ray.is_initialized())
    """
    said = subprocess.check_output([*isolated, sys.executable, "-c", program], env=environ())
    assert said == b"refused False\n"


def test_a_broken_gpu_is_no_finding(machine, tmp_path):
    program = "raise RuntimeError('CUDA error: uncorrectable ECC error encountered')"
    done = harness(
        "record", "--", sys.executable, "-c", program, cwd=tmp_path, code=3, **machine(1).env
    )
    assert "the GPU or its driver failed" in done.stdout


@pytest.mark.parametrize("disk", ["temporary", "run folder"])
@pytest.mark.sampled(1)
def test_a_full_disk_is_exit_3_and_the_run_resumes(disk, machine, isolated, tmp_path):
    real = machine(1)
    small = real.temp if disk == "temporary" else tmp_path / "runs"
    small.mkdir(exist_ok=True)
    write(
        tmp_path / "job.sh",
        f"""
        echo $1 >> launches
        [ $1 = 2 -a ! -e calm ] && cat /dev/zero > {small}/filler
        echo done
        """,
    )
    write(tmp_path / "m.yaml", THREE_CASES.replace("{python} job.py", "sh job.sh"))
    script = f"""
        mount -t tmpfs -o size=32m none {small}
        "$@" > first.json 2> first.txt; echo $? > code
        rm {small}/filler; touch calm
        "$@" --resume > second.json && ls -A $TMPDIR > left
    """
    command = [*HARNESS, "run", "m.yaml", "--real", "--json", "--out", "runs/a"]
    done = subprocess.run(
        [*isolated, "sh", "-c", script, "sh", *command],
        cwd=tmp_path,
        env=environ(**real.env),
        capture_output=True,
        timeout=200,
    )
    first = " ".join((tmp_path / "first.txt").read_text().split())
    assert (tmp_path / "code").read_text() == "3\n", first
    assert "is full" in first or "No space left" in first
    assert "Traceback" not in first
    assert done.returncode == 0, done.stderr
    second = json.loads((tmp_path / "second.json").read_text())
    assert [case["status"] for case in second["cases"]] == ["pass"] * 3
    assert (tmp_path / "launches").read_text().split().count("1") == 1
    assert (tmp_path / "left").read_text() == ""
    real.assert_clean()
