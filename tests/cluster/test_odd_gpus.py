"""Machines with a GPU that cannot be used, a driver that is too old, or memory that is shared."""

import json
import sys

import pytest

from harness.errors import BadInput, MachineFault
from harness.gpus.inventory import Inventory
from harness.units import GiB, MiB
from tests.support import eventually, harness, harness_json, start_harness, torch_script, write

pytestmark = pytest.mark.slow

#: Holds N MiB on its GPU without PyTorch, which is slow to start.
HOLD = """
    import ctypes, os, sys, time
    size = ctypes.c_size_t(int(sys.argv[1]) << 20)
    assert not ctypes.CDLL(None).cudaMalloc(ctypes.byref(ctypes.c_void_p()), size)
    open("started", "w")
    while os.path.exists("wait"):
        time.sleep(0.05)
"""
MATRIX = """
    workload: {kind: command, run: "{python} hold.py {n}", launch: once}
    matrix: {n: [2, 4, 6]}
"""


def gpus_used(box):
    return {account.gpu for account in box.ledger().accounts() if account.peak_total_bytes}


@pytest.mark.parametrize("quirk", ["forbidden", "lost"])
@pytest.mark.parametrize(
    ("visible", "expected"),
    [
        (None, [0, 2, 3]),
        ("0", [0]),
        ("2,1", [3, 2]),  # As CUDA counts.
        ("0,2,3", [0, 2, 3]),  # Only nvidia-smi has a 3.
        ("0,1,2,3", [0, 2, 3]),
        ("{1},{3}", [3]),
    ],
)
def test_the_gpus_beside_one_that_cannot_be_opened(quirk, visible, expected, machine):
    box = machine(4, f"{quirk}: [1]").box
    found = Inventory(box.nvml(), False, visible and visible.format(*box.uuids)).machine
    assert [gpu.selector for gpu in found.gpus] == [box.uuids[gpu] for gpu in expected]
    assert [why.partition(":")[0] for why in found.left_out] == ["GPU 1 is left out"]


def test_naming_only_a_lost_gpu_is_a_fault_and_an_absent_one_a_mistake(machine):
    box = machine(2, "lost: [1]").box
    for visible in ("1", box.uuids[1]):
        with pytest.raises(MachineFault, match="GPU 1 is left out: GPU is lost"):
            Inventory(box.nvml(), False, visible)
    with pytest.raises(BadInput, match="names '2'"):
        Inventory(box.nvml(), False, "2")


def test_a_forbidden_first_gpu_is_named_and_the_rest_run(machine, tmp_path):
    real = machine(3, "forbidden: [0]")
    write(tmp_path / "hold.py", HOLD)
    write(tmp_path / "m.yaml", MATRIX)
    env = real.env | {"CUDA_VISIBLE_DEVICES": "1"}
    done = harness("run", "m.yaml", "--real", cwd=tmp_path, **env)
    assert "GPU 0 is left out: Insufficient Permissions" in done.stderr
    assert gpus_used(real.box) == {2}


def test_a_gpu_that_is_lost_during_a_run_costs_no_later_case(machine, tmp_path):
    real = machine(2)
    write(tmp_path / "hold.py", HOLD)
    write(tmp_path / "m.yaml", MATRIX.replace("[2, 4, 6]", "[2], gpus: [2, 1], copy: [a, b]"))
    write(tmp_path / "wait", "")
    run = start_harness("run", "m.yaml", "--real", "--json", cwd=tmp_path, **real.env)
    eventually((tmp_path / "started").exists)
    real.box.lose(0)
    (tmp_path / "wait").unlink()
    cases = json.loads(run.communicate(timeout=100)[0])["cases"]
    statuses = sorted((case["params"]["gpus"], case["status"]) for case in cases)
    assert statuses == [(1, "pass"), (1, "pass"), (2, "pass"), (2, "skipped")]
    assert run.returncode == 3
    told = [case for case in cases if "left out: GPU is lost" in " ".join(case["notes"])]
    assert len(told) == 3


@pytest.mark.parametrize("program", ["mib(1)", "print(torch.cuda.is_available())"])
def test_a_driver_too_old_for_pytorch_is_exit_3(program, machine, tmp_path):
    torch_script(tmp_path / "job.py", program)
    env = machine(1, "old_driver: true").env
    run = harness_json("record", "--", sys.executable, "job.py", cwd=tmp_path, code=3, **env)
    assert "too old for the workload's CUDA (NVIDIA driver on" in run["cases"][0]["notes"][0]


@pytest.mark.parametrize(
    ("message", "code"),
    [
        ("CUDA error: CUDA driver version is insufficient for CUDA runtime version", 3),
        ("CUDA error: the provided PTX was compiled with an unsupported toolchain.", 3),
        ("_C.abi3.so: undefined symbol: cuTensorMapEncodeTiled", 3),
        ("_C.abi3.so: undefined symbol: cublasGemmEx", 1),
    ],
)
def test_cudas_words_for_an_old_driver(message, code, machine, tmp_path):
    program = f"raise RuntimeError({message!r})"
    harness(
        "record", "--", sys.executable, "-c", program, cwd=tmp_path, code=code, **machine(1).env
    )


def test_a_gpu_without_memory_of_its_own_is_refused(machine, tmp_path):
    env = machine(1, "unified_memory: true").env
    done = harness("record", "--", "true", cwd=tmp_path, code=3, **env)
    assert "share the host's memory" in done.stderr


def test_the_kernels_cache_on_a_gpu_is_no_occupant_but_a_process_is(machine, tmp_path):
    real = machine(1, "page_cache: 8 GiB")
    torch_script(tmp_path / "job.py", "x = mib(100); mib(1 << 20)")
    command = ["record", "--", sys.executable, "job.py"]
    [case] = harness_json(*command, cwd=tmp_path, code=1, **real.env)["cases"]
    assert (case["status"], case["metrics"]["peak_allocated_bytes"]) == ("oom", 100 * MiB)
    assert "kernel's cache" in case["notes"][-1]

    inventory = Inventory(real.box.nvml(), False, None)
    real.occupy(0, 2 * GiB)
    assert inventory.used(inventory.machine.gpus[0]) == real.box.ledger().used_bytes(0)
