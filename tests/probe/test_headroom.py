"""Headroom, by experiment: a neighbour a little smaller passes, and one a little larger fails."""

import sys

import pytest

from harness.units import MiB
from tests.support import harness_json, torch_script

pytestmark = pytest.mark.slow

PROGRAMS = {
    # Free memory is useless here: the allocator flushes its cache and retries.
    "cache": "mib(1000); mib(1500); kept = mib(200)",
    # One live block pins each segment, and all of it is gone before the process exits.
    "fragments": """
        def main():
            pins = []
            for _ in range(4):
                mib(400)
                pins += [mib(30), mib(370)]
            del pins[1::2]
            mib(500)
        main()
    """,
    # Only pages that are wholly free can be unmapped.
    "expandable": """
        os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "expandable_segments:True"
        kept = [mib(10) for _ in range(100)][::2]
        mib(800)
    """,
    # Streams and a cuBLAS handle arrive after the peak has gone.
    "released": """
        mib(2000)
        torch.cuda.empty_cache()
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.ones(8, 8, device="cuda") @ torch.ones(8, 8, device="cuda")
    """,
    # A graph's pool stays, and capture releases no cache.
    "graphs": """
        def main():
            graph = capture(lambda: (mib(600).zero_(), None)[1])
            mib(900)
        main()
    """,
}
MARGIN = 16 * MiB

RUN_BESIDE = """
import subprocess, sys, os, time, pathlib
hold = pathlib.Path(os.environ["VRAM_PROBE_HOLD"], "inner")
hold.mkdir()
env = os.environ | {"VRAM_PROBE_HOLD": str(hold)}
neighbour = subprocess.Popen([sys.executable, "-m", "vram_scripts.cotenant", sys.argv[1]], env=env)
while not any(hold.iterdir()):
    assert neighbour.poll() is None
    time.sleep(0.05)
sys.exit(subprocess.run([sys.executable, "job.py"]).returncode)
"""


@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.sampled(2)
def test_headroom_is_the_largest_neighbour_that_fits(program, one_gpu, tmp_path):
    torch_script(tmp_path / "job.py", PROGRAMS[program])

    def record(*command):
        arguments = [*one_gpu, "--", sys.executable, *command]
        return harness_json("record", *arguments, cwd=tmp_path, code=None)["cases"][0]

    alone = record("job.py")
    headroom = alone["metrics"]["min_headroom_bytes"]
    beside = record("-c", RUN_BESIDE, headroom - MARGIN)
    assert beside["status"] == "pass"
    assert beside["metrics"]["min_headroom_bytes"] == pytest.approx(MARGIN, abs=MARGIN)
    assert beside["metrics"]["non_torch_bytes"] == alone["metrics"]["non_torch_bytes"]
    assert beside["ranks"][0]["neighbour_bytes"] == pytest.approx(headroom, abs=2 * MARGIN)
    assert record("-c", RUN_BESIDE, headroom + MARGIN)["status"] == "oom"
