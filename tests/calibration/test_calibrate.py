"""`calibrate` must find the constants that an emulated card was given."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from harness.calibration.readings import take_readings
from harness.emulator import EmulatedBox, parse_box
from harness.errors import MachineFault
from harness.gpus.profiles import load_profile
from harness.results.folder import RunFolder
from harness.run.session import Options, open_session
from harness.units import GiB, KiB, MiB
from harness.workloads.checkout import Checkout
from harness.workloads.planner import Planner
from tests.support import environ, eventually, harness, harness_json, torch_script, write

pytestmark = pytest.mark.slow

#: No shipped card or default has any of these values.
ODD = """
    extends: A10G
    device_name: NVIDIA Odd 17GB
    memory: {total: 17001 MiB, reserved: 333 MiB, context: 284 MiB, page: 1 MiB}
    chip:
      {major: 8, minor: 7, multiprocessors: 71, threads_per_multiprocessor: 1024,
       blocks_per_multiprocessor: 12, shared_memory_per_multiprocessor: 132 KiB, l2_cache: 7 MiB,
       clock_mhz: 1234, memory_clock_mhz: 4321, memory_bus_bits: 320}
    driver: {version: "591.10.02", cuda: "13.1"}
    links: {peer_access: true, nvlinks: 6, multicast_page: 128 MiB}
    modules: {first_kernel: 47 MiB, kernel: 150 KiB}
    handles: {cublas: 23 MiB, stream: 310 KiB}
    graphs:
      {executable: 77000, kernel_node: 4100, blas_node: 9300, copy_node: 1700, memset_node: 650,
       other_node: 300, arguments_2kib: 2900, arguments_4kib: 11000}
    nccl:
      {library: 61 MiB, first_kernel: 37 MiB, communicator: 143 MiB,
       multi_rank_communicator: 55 MiB, connection: 9.5 MiB, channels: 7, peer_channels: 3}
    nvml: {hide_processes: true, reverse_order: true}
"""
#: What is paid once is seen to the nearest page, and the rest to a page over many repeats.
TOLERANCES = {
    "modules.first_kernel": MiB,
    "modules.kernel": 10 * KiB,
    "handles.stream": 3 * KiB,
    "nccl.first_kernel": MiB,
    "nccl.connection": MiB // 7,
    "graphs.executable": 400,
    **{f"graphs.{kind}_node": 50 for kind in ("kernel", "blas", "copy", "memset", "other")},
    **{f"graphs.arguments_{size}kib": 100 for size in (2, 4)},
}


@pytest.fixture(scope="module")
def odd(tmp_path_factory):
    folder = tmp_path_factory.mktemp("odd")
    write(folder / "odd.yaml", ODD)
    return folder, harness_json("calibrate", "--emulate", "3x./odd.yaml", cwd=folder)


def test_recovers_every_constant(odd):
    folder, result = odd
    truth = load_profile("./odd.yaml", folder).constants()
    found = load_profile(result["path"], folder).constants()
    assert (result["errors"], result["estimated"]) == ({}, [])
    cards_own = {key for key in truth if not key.startswith(("nvml.", "memory.pinned"))}
    assert set(result["measured"]) == cards_own
    for key in cards_own:
        slack = TOLERANCES.get(key)
        assert found[key] == (pytest.approx(truth[key], abs=slack) if slack else truth[key]), key


def test_an_emulated_measurement_says_so_and_checks_nothing(odd):
    folder, result = odd
    profile = load_profile(result["path"], folder)
    assert Path(result["path"]) == folder / "Odd-17GB-emulated.yaml"
    assert result["emulated"] and profile.checked is None
    assert all(
        profile.source(key).startswith("estimate, measured on an emulated card")
        for key in result["measured"]
    )
    assert not profile.nvml.hide_processes


def test_the_written_profile_runs(odd):
    folder, result = odd
    job = torch_script(folder / "job.py", "mib(64).zero_()")
    box = f"4x./{Path(result['path']).name}"
    run = harness_json("record", "--emulate", box, "--", sys.executable, job, cwd=folder)
    [rank] = run["cases"][0]["ranks"]
    assert rank["capacity_bytes"] == (17001 - 333) * MiB
    assert rank["metrics"]["non_torch_bytes"] == pytest.approx((284 + 47) * MiB, abs=MiB)


#: Hides Ray and uv, and breaks PyTorch: one call raises, and one kills its process.
SABOTAGE = """
    import os, sys
    sys.modules["ray"] = sys.modules["uv"] = None
    if "vram_probe.experiments" in sys.orig_argv:
        import torch
        def refuse():
            raise RuntimeError("CUBLAS_STATUS_NOT_INITIALIZED")
        torch.cuda.current_blas_handle = refuse
        torch.mm = lambda *_, **__: os.kill(os.getpid(), 9)
"""


def test_failed_experiments_on_a_small_old_card_cost_only_their_own_constants(tmp_path):
    write(tmp_path / "small.yaml", "{extends: L4-cuda12.2, memory: {total: 1500 MiB}}")
    write(tmp_path / "site" / "sitecustomize.py", SABOTAGE)
    write(tmp_path / "card.yaml", "old")
    options = ["--emulate", "1x./small.yaml", "--output", "card.yaml", "--force", "--out", "run"]
    done = harness("calibrate", "--json", *options, cwd=tmp_path, PYTHONPATH=str(tmp_path / "site"))
    result = json.loads(done.stdout)
    assert result["errors"] == {
        "cublas": "RuntimeError: CUBLAS_STATUS_NOT_INITIALIZED",
        "blas_nodes": "its process died",
    }
    assert "`blas_nodes` failed" in done.stderr and (tmp_path / "run" / "readings.jsonl").exists()
    needs_two_gpus = {"links.peer_access", "links.nvlinks", "links.multicast_page"}
    needs_two_gpus |= {"nccl.connection", "nccl.channels", "nccl.peer_channels"}
    needs_two_gpus |= {"nccl.first_kernel", "nccl.multi_rank_communicator"}
    assert set(result["estimated"]) == {"handles.cublas", "graphs.blas_node", *needs_two_gpus}

    profile = load_profile("./card.yaml", tmp_path)
    assert profile.source("handles.cublas").startswith("estimate, from the shipped L4")
    assert profile.graphs.kernel_node == pytest.approx(64 * KiB, rel=0.02)
    assert profile.graphs.blas_node == 64 * KiB
    assert profile.graphs.executable < 4 * KiB
    assert profile.driver.cuda == "12.2"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "L4-emulated.yaml exists"),
        (["--output", "L4-emulated.yaml"], "pass --force"),
        (["--output", "L4-emulated.yaml/card.yaml"], "not a writable folder"),
        (["--out", "card.yaml"], "pass --output card.yaml"),
    ],
)
def test_refuses_a_bad_target_before_measuring(tmp_path, options, message):
    mine = write(tmp_path / "L4-emulated.yaml", "mine")
    done = harness("calibrate", "--emulate", "1xL4", *options, cwd=tmp_path, code=2)
    assert message in done.stderr
    assert list(tmp_path.iterdir()) == [mine] and mine.read_text() == "mine"


def test_refuses_a_dirty_gpu(tmp_path):
    squat = (
        "import ctypes, sys; memory = ctypes.c_void_p(); "
        f"ctypes.CDLL(None).cudaMalloc(ctypes.byref(memory), ctypes.c_size_t({2 * GiB})); input()"
    )
    with open_session(Options("1xL4", dirty_wait=0)) as session:
        box = EmulatedBox(parse_box("1xL4", tmp_path), session._settings.box_folder)
        env = environ(**box.environment(sys.executable, environ()))
        with subprocess.Popen([sys.executable, "-c", squat], env=env, stdin=subprocess.PIPE):
            eventually(lambda: box.ledger().used_bytes(0) > 2 * GiB)
            folder = RunFolder.create(tmp_path, "calibrate", session.box, True)
            with pytest.raises(MachineFault, match=r"still has 2\.\d+ GiB in use"):
                take_readings(session, folder, Planner(Checkout.around(tmp_path)))


@pytest.mark.real_gpu
def test_measures_a_real_card(tmp_path):
    result = harness_json("calibrate", "--real", cwd=tmp_path)
    profile = load_profile(result["path"], tmp_path)
    assert result["errors"] == {} and profile.checked and not result["emulated"]
    assert profile.memory.context > 50 * MiB and profile.graphs.kernel_node > 0
