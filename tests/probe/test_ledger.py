"""The probe's figures against the emulator's own books, which it never sees."""

import sys
from contextlib import closing

import pytest

from harness.cluster.node import NodeSettings
from harness.cluster.pool import LocalPool
from harness.emulator import EmulatedBox, parse_box
from harness.gpus.choice import GpuChoice
from harness.matrix import load_matrix
from harness.results.folder import RunFolder
from harness.run.runner import Runner
from harness.units import GiB, MiB
from harness.workloads.checkout import Checkout
from harness.workloads.planner import Planner
from tests.support import environ, torch_script, write

pytestmark = pytest.mark.slow

JOB = """
    x = torch.zeros(256, 256, device="cuda:1")
    torch.cuda.set_device(1)
    graphs = [capture(lambda: [x @ x for _ in range(400)]) for _ in range(20)]
    mib(3000)
"""


def run_on(quirk, folder):
    write(folder / "card.yaml", f"extends: L4\nnvml: {{{quirk and f'{quirk}: true'}}}")
    torch_script(folder / "job.py", JOB)
    matrix = write(
        folder / "m.yaml",
        f"""
        workload: {{kind: command, run: ["{sys.executable}", job.py], launch: once}}
        params: {{gpus: 2, cotenant: 3 GiB}}
        """,
    )
    spec = parse_box("2x./card.yaml", folder)
    settings = NodeSettings(GpuChoice(spec, forced=True), environ(), folder / "box")
    with closing(LocalPool(settings)) as pool:
        run = RunFolder.create(folder / "run", "test", str(spec), emulated=True)
        [result] = Runner(pool, run, Planner(Checkout(folder, None))).run(load_matrix(matrix).cases)
    return result, EmulatedBox(spec, folder / "box")


@pytest.mark.parametrize(
    "quirk",
    ["", "hide_processes", "host_pids", "hide_process_memory"],
)
def test_figures_match_the_ledger_beside_a_neighbour(quirk, tmp_path):
    result, box = run_on(quirk, tmp_path)
    [rank] = result.ranks
    assert (result.status, rank.rank, rank.gpu) == ("pass", 1, box.uuids[1])
    with pytest.raises(KeyError):
        box.ledger().account(rank.pid, 0)  # No context on the GPU that the script left alone.

    account = box.ledger().account(rank.pid, 1)
    peaks = account.peak_bytes
    # Whole-device deltas also take in what the driver books to no process.
    slack = 16 * MiB if quirk else 0
    assert rank.whole_device == bool(quirk) == any("whole-device" in n for n in result.notes)
    assert rank.metrics.peak_reserved_bytes == peaks["allocations"]
    non_torch = account.peak_total_bytes - peaks["allocations"]
    assert rank.metrics.non_torch_bytes == pytest.approx(non_torch, abs=slack)
    assert rank.metrics.peak_device_bytes == pytest.approx(account.peak_total_bytes, abs=slack)
    assert rank.neighbour_bytes == pytest.approx(3 * GiB, abs=16 * MiB)
    # The first capture also creates the cuBLAS handle.
    later = sum(row.driver_bytes for row in rank.graphs[1:])
    assert later == pytest.approx(peaks["graphs"] * 19 / 20, abs=2 * MiB)
    assert later >= 10 * MiB
