"""Programs written to trip the measuring. Each is held against a real neighbour."""

import textwrap

import pytest

from benchmarks.programs.generator import Program
from harness.injected.probe.protocol import HISTORY_ALLOCATIONS
from harness.units import MiB
from tests.support import PRELUDE

pytestmark = pytest.mark.slow

HELPERS = """
import ctypes, signal, threading, vram_probe
record = torch.cuda.memory._record_memory_history
def fragment():
    mib(3000)
    left, pin = mib(1490), mib(20)
    del left
    mib(2000)
def raw(size, function=None):
    pointer = ctypes.c_void_p()
    malloc = function or ctypes.CDLL(None).cudaMalloc
    if malloc(ctypes.byref(pointer), ctypes.c_size_t(size * MiB)):
        raise RuntimeError("out of memory")
    return pointer
"""
TRUE = {
    "many allocations": "fragment(); [mib(0.01) is None for _ in range(8000)]",
    "history off": "mib(1); record(None); fragment()",
    "history off from the start": "record(None); fragment()",
    "its own history": """
        mib(700)
        record(context=None, max_entries=1000)
        fragment()
        actions = [entry["action"] for entry in torch.cuda.memory._snapshot()["device_traces"][0]]
        assert actions.count("alloc") == 4
        record(None)
        mib(900)
    """,
    "totals reset": "mib(900); torch.cuda.reset_accumulated_memory_stats(); fragment()",
    "a pool": """
        pool = torch.cuda.MemPool()
        with torch.cuda.use_mem_pool(pool):
            mib(3000)
        mib(2000)
        del pool
        mib(4000)
    """,
    "many graph pools": """
        for _ in range(12):
            graph = capture(lambda: mib(300).zero_())
            mib(2000)
            del graph
    """,
    "a raw allocation beside the cache": "mib(3000); ctypes.CDLL(None).cudaFree(raw(2000))",
    "a raw allocation before the peak": """
        mib(1)
        malloc = ctypes.CDLL(None).cudaMalloc
        malloc.argtypes = ctypes.c_void_p, ctypes.c_size_t
        ctypes.CDLL(None).cudaFree(raw(2000, malloc))
        mib(3000)
    """,
    # Beside a neighbour the first segment is flushed, and the small tensor pins the second.
    "a flush that changes the layout": "mib(100); mib(1000); pin = mib(50); mib(1000)",
    "a caught OOM": """
        mib(3000)
        try:
            mib(99000)
        except torch.OutOfMemoryError:
            pin = mib(20)
        mib(3000)
    """,
    "training": """
        layers = [torch.nn.Linear(4096, 4096, device="cuda") for _ in range(6)]
        model = torch.nn.Sequential(*(m for layer in layers for m in (layer, torch.nn.GELU())))
        optimizer = torch.optim.AdamW(model.parameters())
        for rows in (6000, 9000, 7000):
            model(torch.empty(rows, 4096, device="cuda")).sum().backward()
            optimizer.step()
            optimizer.zero_grad()
    """,
}
BOUNDS = {
    "fraction": ("torch.cuda.set_per_process_memory_fraction(0.25); fragment()", "memory fraction"),
    "its own short history": ("record(context=None, max_entries=3); fragment()", "was lost"),
    "too many allocations": (
        f"""
        fragment()
        for _ in range({HISTORY_ALLOCATIONS}):
            torch.cuda.caching_allocator_delete(torch._C._cuda_cudaCachingAllocator_raw_alloc(1, 0))
        """,
        "allocations were made",
    ),
    "a setting": (
        "torch._C._accelerator_setAllocatorSettings('max_split_size_mb:64'); fragment()",
        "max_split_size_mb",
    ),
    "a pool that lends": ("pool = torch.cuda.MemPool(use_on_oom=True); fragment()", "use_on_oom"),
    # As from a C extension: the probe cannot stand in front of this call.
    "a hidden allocation": (
        """
        mib(3000)
        malloc, free = (ctypes.CFUNCTYPE(ctypes.c_int)((name, ctypes.CDLL(None)))
                        for name in ("cudaMalloc", "cudaFree"))
        pointer = raw(2000, malloc)
        time.sleep(1.5)
        free(pointer)
        """,
        "came and went",
    ),
}


def python(body):
    return ["python", PRELUDE + HELPERS + textwrap.dedent(body)]


def program_of(body):
    return Program([[python(body)]])


def rows(launcher, body):
    [rank] = launcher.measure(program_of(body)).ranks
    return rank.phases


@pytest.mark.parametrize("name", TRUE)
def test_headroom_is_true(launcher, name):
    program = program_of(TRUE[name])
    case = launcher.measure(program)
    assert (case.status, case.notes[name == "a caught OOM" :]) == ("pass", [])
    assert launcher.passes(program, case.metrics.min_headroom_bytes)
    assert not launcher.passes(program, case.metrics.min_headroom_bytes + 2 * MiB)


@pytest.mark.parametrize("name", BOUNDS)
def test_a_bound_errs_low_and_says_why(launcher, name):
    body, reason = BOUNDS[name]
    case = launcher.measure(program_of(body))
    assert case.headroom_bound and case.ranks[0].headroom_bound
    assert reason in case.notes[0]
    assert launcher.passes(program_of(body), case.metrics.min_headroom_bytes)


def test_headroom_under_a_fraction_is_what_the_fraction_leaves(launcher):
    case = launcher.measure(program_of(BOUNDS["fraction"][0]))
    assert case.metrics.min_headroom_bytes == case.ranks[0].capacity_bytes // 4 - 5000 * MiB


def test_a_waiting_parent_and_its_child_share_one_limit(launcher):
    child = ["child", "SIGKILL", [python("fragment()")]]
    program = Program([[python("mib(1000)"), child, python("mib(4000)")]])
    case = launcher.measure(program)
    assert case.notes == []
    assert launcher.passes(program, case.metrics.min_headroom_bytes)
    assert not launcher.passes(program, case.metrics.min_headroom_bytes + 2 * MiB)


def test_peaks_that_could_have_met_are_added_up(launcher):
    burst = "mib(1); time.sleep({}); mib(3000); torch.cuda.empty_cache(); time.sleep({}); mib(1)"
    program = Program([[["rival", [python(burst.format(0, 0.6))]], python(burst.format(0.3, 0))]])
    case = launcher.measure(program)
    assert "at the same time" in case.notes[0]
    assert case.metrics.min_headroom_bytes < case.ranks[0].capacity_bytes - 6000 * MiB


def test_a_process_that_dies_unseen_leaves_no_headroom(launcher):
    dies = "mib(1); time.sleep(0.3); mib(3000)"
    # The C library's timer ends it while it waits, so that no Python code sees the signal.
    resident = ["resident", [python(f"{dies}; signal.setitimer(signal.ITIMER_REAL, 0.2)")]]
    case = launcher.measure(Program([[python("mib(1)"), resident, python("time.sleep(1)")]]))
    assert (case.status, case.metrics.min_headroom_bytes) == ("pass", None)
    assert "ended from outside" in case.notes[0]


def test_a_phase_has_its_own_peak_under_an_earlier_one(launcher):
    load, serve = rows(
        launcher,
        """
        with vram_probe.phase("load"):
            weights = mib(100)
            mib(4000)
        torch.cuda.empty_cache()
        with vram_probe.phase("serve"):
            mib(300)
        assert torch.cuda.max_memory_allocated() == 4100 * MiB
        """,
    )
    assert (load.peak_allocated_bytes, serve.peak_allocated_bytes) == (4100 * MiB, 400 * MiB)
    assert (load.fragmentation_bytes, serve.fragmentation_bytes) == (0, 0)


def test_a_hidden_peak_is_null_without_the_history(launcher):
    load, serve = rows(
        launcher,
        """
        record(context=None, max_entries=1)
        with vram_probe.phase("load"):
            mib(4000)
        with vram_probe.phase("serve"):
            mib(300)
        """,
    )
    assert (load.peak_allocated_bytes, serve.peak_allocated_bytes) == (4000 * MiB, None)
    assert serve.fragmentation_bytes is None


def test_fragmentation_is_the_pinned_cache_outside_graph_pools(launcher):
    [row] = rows(launcher, "graph = capture(lambda: mib(500).zero_()); fragment()")
    assert row.fragmentation_bytes == pytest.approx(2980 * MiB, abs=2 * MiB)


@pytest.mark.parametrize(
    "marked", ["vram_probe.recorder.enter_phase('serve');", "with vram_probe.phase('serve'):"]
)
def test_a_serving_phase_is_read_before_teardown(launcher, marked):
    [serve] = rows(
        launcher,
        f"""
        import torch.distributed as dist
        dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1)
        def serve():
            dist.all_reduce(torch.ones(8, device="cuda"))
            dist.destroy_process_group()
        {marked} serve()
        """,
    )
    [rank] = launcher.measure(program_of("torch.ones(8, device='cuda')")).ranks
    assert serve.non_torch_bytes >= rank.metrics.non_torch_bytes + 130 * MiB


def test_marking_a_phase_takes_no_snapshot(launcher):
    body = """
        with vram_probe.phase("serve"):
            mib(1)
        actions = [entry["action"] for entry in torch.cuda.memory._snapshot()["device_traces"][0]]
        assert "snapshot" not in actions[:-1]
    """
    assert launcher.measure(program_of(body)).status == "pass"
