"""One error text, three causes with opposite cures (vllm#188)."""

import pytest

from harness import GiB

MATRIX = "../matrices/incidents/pinned-memory.yaml"


@pytest.mark.vram(box="1xRTX4090-WSL")
def test_pinned_host_memory_runs_out_under_wsl(vram):
    failure = vram.run(vram.case(MATRIX, k="swap_gib=4")).failure
    assert "CUDA error: out of memory" in failure.message
    assert failure.kind == "pinned_host_oom"
    assert failure.advice
    assert "utilization" not in " ".join(failure.advice)

    assert vram.check(vram.case(MATRIX, k="swap_gib=1")).metrics.pinned_host_bytes == GiB


def test_weights_that_are_too_large_need_more_gpus(vram, engine, card):
    # The neighbour leaves 13 GiB of any card, for 15 GiB of weights.
    small_card = {"cotenant": card - 13 * GiB, "gpu_memory_utilization": round(11 * GiB / card, 4)}
    large = engine.with_params({"model": "llama-3.1-8b", "max_model_len": 2048, **small_card})
    failure = vram.run(large).failure
    assert (failure.kind, failure.phase) == ("device_oom", "load")

    vram.check(large, tp=2)


def test_too_little_utilization_starves_the_cache(vram, engine, card):
    # One sequence of this length takes 4 GiB of cache.
    long = engine.with_params({"max_model_len": 131072})
    failure = vram.run(long, gpu_memory_utilization=round(6 * GiB / card, 4)).failure
    assert failure.kind == "kv_cache_too_small"

    vram.check(long, gpu_memory_utilization=round(10 * GiB / card, 4))
