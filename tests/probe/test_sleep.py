"""An engine whose allocator unmaps its memory to sleep, which PyTorch goes on counting."""

import subprocess
import textwrap
from pathlib import Path

import pytest

from harness.units import GiB, MiB

pytestmark = pytest.mark.slow

ENGINE = """
import ctypes, vram_probe
from vram_probe import phase
ctypes.CDLL("libcuda.so.1", ctypes.RTLD_GLOBAL)
sleeper = ctypes.CDLL("{library}")
allocator = torch.cuda.memory.CUDAPluggableAllocator("{library}", "take", "give")
def start():
    global pool, weights, cache, buffers
    pool = torch.cuda.MemPool(allocator._allocator)
    with phase("load"), torch.cuda.use_mem_pool(pool):
        weights = mib(2048)
    with phase("kv_cache"), torch.cuda.use_mem_pool(pool):
        cache = mib(12288)
    buffers = mib(100)
    vram_probe.report(weights_bytes=weights.nbytes, kv_cache_bytes=cache.nbytes)
def sleep():
    with phase("sleep"):
        sleeper.fall_asleep()
def wake():
    with phase("wake"):
        if sleeper.wake_up():
            raise RuntimeError("CUDA error: out of memory")
"""


@pytest.fixture(scope="module")
def engine(record, tmp_path_factory):
    """Records a program that has an engine with 2 GiB of weights and 12 of cache."""
    library = tmp_path_factory.mktemp("sleeper") / "sleeper.so"
    source = Path(__file__).with_name("sleeper.c")
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", library], check=True)

    def run(body, **options):
        # PyTorch may destroy a pool's allocator before the pool, unless the process just leaves.
        hook = "import atexit; atexit.register(lambda: os._exit(hasattr(sys, 'last_value')))\n"
        return record(hook + ENGINE.format(library=library) + textwrap.dedent(body), **options)

    return run


def test_no_figure_counts_what_is_asleep(engine):
    case = engine("""
        start()
        for _ in range(6):
            with vram_probe.round():
                sleep()
                step = mib(15000)
                del step
                torch.cuda.empty_cache()
                wake()
    """)
    metrics, [rank] = case["metrics"], case["ranks"]
    context = metrics["non_torch_bytes"]
    assert context < GiB and case["notes"] == []
    assert metrics["asleep_bytes"] == context + 100 * MiB
    assert metrics["peak_allocated_bytes"] == metrics["peak_reserved_bytes"] == 15100 * MiB
    spare = rank["capacity_bytes"] - context - 15100 * MiB
    assert metrics["min_headroom_bytes"] == pytest.approx(spare, abs=16 * MiB)
    assert (metrics["leak_bytes"], case["headroom_bound"]) == (0, False)
    left = {row["phase"]: row["allocated_bytes"] // MiB for row in rank["phases"]}
    assert left == {"load": 2048, "kv_cache": 14336, "sleep": 100, "wake": 14436}
    assert max(point["reserved_bytes"] for point in rank["timeline"]) == 15100 * MiB
    assert max(point["non_torch_bytes"] for point in rank["timeline"]) == context
    assert sum(line["bytes"] for line in rank["peak_lines"]) == 15100 * MiB


@pytest.mark.parametrize(
    ("work", "holder", "advice"),
    [
        ("mib(12000)", "fragmentation_bytes", "cache holds 11.72 GiB"),
        ("kept = mib(12000)", "tensor_bytes", "Tensors made during the sleep hold 11.72 GiB"),
    ],
    ids=["cached", "alive"],
)
def test_a_failed_wake_names_what_took_the_room(engine, work, holder, advice):
    case = engine(f"start()\nsleep()\n{work}\nwake()", code=1)
    failure, held = case["failure"], case["failure"]["holders"]
    assert (case["status"], failure["kind"], failure["phase"]) == ("oom", "driver_oom", "wake")
    assert failure["requested_bytes"] == 12 * GiB > failure["free_bytes"]
    assert (held["weights_bytes"], held["kv_cache_bytes"]) == (2 * GiB, 0)
    assert held[holder] >= 12000 * MiB
    assert sum(filter(None, held.values())) + failure["free_bytes"] == failure["capacity_bytes"]
    assert advice in failure["advice"][0] and "empty_cache()" in failure["advice"][0]
    assert "expandable" not in str(failure["advice"]) and not case["marginal"]
    assert sum(line["bytes"] for line in failure["lines"]) <= (2148 + 12000) * MiB
    assert case["metrics"]["peak_device_bytes"] < failure["capacity_bytes"]


def test_a_trainer_in_another_process_is_named(engine):
    body = """
        import multiprocessing
        ours, theirs = multiprocessing.Pipe()
        def work():
            start(); sleep()
            theirs.send("asleep"); theirs.recv()
            try:
                wake()
            except RuntimeError as error:
                theirs.send(str(error)); theirs.recv()
        multiprocessing.get_context("fork").Process(target=work, daemon=True).start()
        ours.recv(); mib(12000); ours.send("wake")
        raise Exception("The call failed: " + ours.recv())
    """
    case = engine(body, code=1)
    failure, [sleeper, trainer] = case["failure"], case["ranks"]
    assert (failure["kind"], failure["phase"]) == ("driver_oom", "wake")
    assert failure["rank"] == sleeper["rank"]
    assert f"Process {trainer['pid']} of this command holds 11.72 GiB" in failure["advice"][0]
    assert "empty_cache() there" in failure["advice"][0]
    # They took turns, so their peaks are not added up.
    assert sleeper["metrics"]["min_headroom_bytes"] > 7 * GiB


def test_unmapping_that_nothing_announces_leaves_the_headroom_unknown(engine):
    case = engine("start(); sleeper.fall_asleep(); step = mib(15000)")
    assert case["metrics"]["peak_reserved_bytes"] == 15100 * MiB
    assert case["metrics"]["min_headroom_bytes"] is case["metrics"]["asleep_bytes"] is None
    assert "unmapped" in case["notes"][-1]
