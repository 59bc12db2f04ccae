"""What the figures say when something other than the caching allocator holds the tensors."""

import subprocess

import pytest

from harness.units import MiB

pytestmark = pytest.mark.slow

PLUGIN = """
#include <stddef.h>
int cudaMalloc(void **, size_t), cudaFree(void *);
void *take(size_t size, int device, void *stream) { void *p; cudaMalloc(&p, size); return p; }
void give(void *p, size_t size, int device, void *stream) { cudaFree(p); }
"""


def unknown_because(case, reason):
    assert (case["status"], case["metrics"]["min_headroom_bytes"]) == ("pass", None)
    assert [phase["min_headroom_bytes"] for phase in case["ranks"][0]["phases"]] == [None]
    assert case["notes"][-1].startswith("Headroom is not known") and reason in case["notes"][-1]


def test_without_caching_nothing_is_counted(record):
    case = record("os.environ['PYTORCH_NO_CUDA_MEMORY_CACHING'] = '1'; mib(3000)")
    unknown_because(case, "caching allocator is off")
    assert case["metrics"]["peak_allocated_bytes"] is None


def test_the_drivers_own_pool_has_no_headroom(record):
    case = record("mib(3000)", modelled=False, PYTORCH_CUDA_ALLOC_CONF="backend:cudaMallocAsync")
    unknown_because(case, "cudaMallocAsync")


def test_a_pluggable_allocator_is_named(record, tmp_path):
    library = tmp_path / "plugin.so"
    compiler = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", library]
    subprocess.run(compiler, input=PLUGIN, text=True, check=True)
    case = record(f"""
        import ctypes
        ctypes.CDLL(f"libcudart.so.{{torch.version.cuda.split('.')[0]}}", ctypes.RTLD_GLOBAL)
        plugin = torch.cuda.memory.CUDAPluggableAllocator("{library}", "take", "give")
        torch.cuda.memory.change_current_allocator(plugin)
        mib(3000)
    """)
    unknown_because(case, "pluggable")


def test_a_fraction_in_the_allocators_settings_counts(record):
    case = record("mib(2000)", PYTORCH_ALLOC_CONF="per_process_memory_fraction:0.25")
    limit = case["ranks"][0]["capacity_bytes"] // 4
    assert (case["headroom_bound"], case["metrics"]["min_headroom_bytes"]) == (
        True,
        limit - 2000 * MiB,
    )
