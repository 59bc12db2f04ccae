"""A box that others use too, and whose NVML misleads."""

import json
import sys

import pytest

from harness.units import GiB, MiB
from tests.support import (
    alive,
    eventually,
    harness,
    harness_json,
    start_harness,
    torch_script,
    write,
)

pytestmark = pytest.mark.slow


def test_a_dirty_gpu_fails_one_case_and_a_desktop_none(machine, tmp_path):
    real = machine(2)
    holder = real.occupy(0, 2 * GiB)
    real.occupy(1, 300 * MiB)
    matrix = write(
        tmp_path / "m.yaml",
        """
        workload: {kind: command, run: [sh, -c, "echo {n} >> launches"]}
        matrix: {n: [1, 2, 3, 4]}
        """,
    )
    command = ["run", matrix, "--real", "--out", "run", "--dirty-wait", "1"]
    run = harness_json(*command, cwd=tmp_path, code=3, **real.env)
    assert sorted(case["status"] for case in run["cases"]) == ["pass"] * 3 + ["skipped"]
    [skipped] = [case for case in run["cases"] if case["status"] == "skipped"]
    assert f"2.20 GiB in use after 1 s, held by process {holder.pid} (python" in skipped["notes"][0]
    assert skipped["findings"] == []
    assert alive(holder.pid)
    real.assert_clean()

    harness(*command, "--resume", cwd=tmp_path, **real.env)
    assert sorted((tmp_path / "launches").read_text().split()) == ["1", "2", "3", "4"]


def test_a_failure_after_a_stranger_moved_in_is_no_finding(machine, tmp_path):
    real = machine(1)
    write(tmp_path / "job.sh", "touch started; while [ ! -e go ]; do sleep 0.05; done; exit 1")
    matrix = write(tmp_path / "m.yaml", "workload: {kind: command, run: sh job.sh}")
    # Ray itself cannot use such a folder.
    (temp := real.temp / "é").mkdir()
    run = start_harness("run", matrix, "--json", cwd=tmp_path, **real.env | {"TMPDIR": str(temp)})
    eventually((tmp_path / "started").exists)
    stranger = real.occupy(0, 20 * GiB)
    (tmp_path / "go").touch()
    [case] = json.loads(run.communicate(timeout=60)[0])["cases"]
    assert (run.returncode, case["status"]) == (3, "skipped")
    assert f"taken by process {stranger.pid}" in case["notes"][0]


def test_two_invocations_queue_for_the_gpus(machine, tmp_path):
    real = machine(2)
    hold = "touch held; while [ ! -e go ]; do sleep 0.05; done; echo first >> order"
    first = start_harness("record", "--gpus", "1", "--", "sh", "-c", hold, cwd=tmp_path, **real.env)
    eventually((tmp_path / "held").exists)
    matrix = write(
        tmp_path / "m.yaml",
        """
        workload: {kind: command, run: [sh, -c, "echo second >> order"], launch: once}
        params: {gpus: 2}
        """,
    )
    second = start_harness("run", matrix, "--real", cwd=tmp_path, **real.env)
    eventually(lambda: list(tmp_path.glob("locks/*.ticket")))
    (tmp_path / "go").touch()
    outputs = [process.communicate(timeout=120) for process in (first, second)]
    assert (first.returncode, second.returncode) == (0, 0), outputs
    assert (tmp_path / "order").read_text().split() == ["first", "second"]
    real.assert_clean()


@pytest.mark.parametrize("quirk", ["reverse_order", "mig"])
def test_the_gpu_named_by_uuid_is_the_one_used_and_measured(quirk, machine, tmp_path):
    real = machine(3, f"{quirk}: true")
    real.occupy(0, GiB // 2)
    real.occupy(2, 5 * GiB)
    torch_script(tmp_path / "job.py", "mib(100)")
    # CUDA accepts any unambiguous start of a UUID.
    env = real.env | {"CUDA_VISIBLE_DEVICES": real.box.uuids[0][:12]}
    run = harness_json("record", "--real", "--", sys.executable, "job.py", cwd=tmp_path, **env)
    [rank] = run["cases"][0]["ranks"]
    assert rank["gpu"] == real.box.uuids[0]
    assert real.box.ledger().account(rank["pid"], 0).peak_bytes["allocations"] == 100 * MiB
    assert rank["neighbour_bytes"] == real.box.ledger().used_bytes(0)


def test_mig_instances_are_listed_and_not_joined(machine, tmp_path):
    real = machine(3, "mig: true")
    done = harness("record", "--gpus", "2", "--", "true", cwd=tmp_path, code=2, **real.env)
    assert "NCCL cannot join MIG instances" in done.stderr

    env = real.env | {"CUDA_VISIBLE_DEVICES": "0"}
    done = harness("record", "--", "true", cwd=tmp_path, code=2, **env)
    assert ", ".join(real.box.uuids) in done.stderr

    done = harness("record", "--json", "--", "printenv", cwd=tmp_path, **real.env)
    assert f"CUDA_VISIBLE_DEVICES={real.box.uuids[0]}\n" in done.stderr
    assert json.loads(done.stdout)["box"] == "3xL4"
