"""What an engine leaves behind, and who is blamed when the next one finds no room."""

import textwrap

import pytest

from harness.units import MiB

pytestmark = pytest.mark.slow

ENGINE = """
import ctypes, vram_probe
from vram_probe import phase
runtime = ctypes.CDLL(f"libcudart.so.{torch.version.cuda.split('.')[0]}")
registry = []
def run_engine(cache_size, keep=False, outside=0):
    with phase("load"):
        weights = mib(1000)
        if outside:
            runtime.cudaMalloc(ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(outside * MiB))
    with phase("kv_cache"):
        cache = mib(cache_size)
        vram_probe.report(weights_bytes=weights.nbytes, kv_cache_bytes=cache.nbytes)
    with phase("serve"):
        torch.ones(8, 8, device="cuda") @ torch.ones(8, 8, device="cuda")
    with phase("shutdown"):
        registry.extend([cache] * keep)
        del weights, cache
        torch.cuda.empty_cache()
"""


def test_each_engine_answers_for_what_it_left(record):
    body = """
        bystander = mib(500)
        run_engine(2000, outside=64)
        run_engine(2000, keep=True)
        run_engine(2000)
    """
    case = record(ENGINE + textwrap.dedent(body))
    retained = [(rank["engine"], rank["metrics"]["retained_bytes"]) for rank in case["ranks"]]
    assert retained == [(0, 64 * MiB), (1, 2000 * MiB), (2, 0)]
    peaks = [
        sum(line["bytes"] for line in rank["peak_lines"]) // (100 * MiB) for rank in case["ranks"]
    ]
    assert peaks == [35, 35, 55]
    [line] = case["ranks"][1]["retained_lines"]
    assert (line["bytes"], line["function"]) == (2000 * MiB, "mib")
    assert (case["metrics"]["retained_bytes"], case["notes"]) == (2000 * MiB, [])


def test_the_first_engines_cache_is_blamed_for_the_seconds_oom(record):
    case = record(ENGINE + "run_engine(15000, keep=True)\nrun_engine(14000)", code=1)
    failure, held = case["failure"], case["failure"]["holders"]
    assert (failure["engine"], failure["phase"]) == (1, "kv_cache")
    assert (held["kv_cache_bytes"], held["neighbour_bytes"]) == (15000 * MiB, 0)
    assert failure["earlier_engine_bytes"] == pytest.approx(15000 * MiB, abs=40 * MiB)
    assert "An earlier engine" in failure["advice"][0] and "its KV cache" in failure["advice"][0]
    first, second = case["ranks"]
    assert [row["phase"] for row in first["phases"]] == ["load", "kv_cache", "serve", "shutdown"]
    assert [row["phase"] for row in second["phases"]] == ["load", "kv_cache"]
    assert [mark["kind"] for mark in first["marks"]].count("oom") == 0
    assert second["metrics"]["kv_cache_bytes"] is second["metrics"]["retained_bytes"] is None
