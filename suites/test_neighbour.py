"""A neighbour's memory is not one's own (vllm#18854)."""

import pytest

from harness import MiB

MATRIX = "../matrices/incidents/neighbour.yaml"


def test_two_instances_share_a_card_evenly(vram, engine):
    first, second = vram.check(engine, instances=2, gpu_memory_utilization=0.45).ranks
    assert second.neighbour_bytes > first.metrics.kv_cache_bytes
    assert second.metrics.kv_tokens == pytest.approx(first.metrics.kv_tokens, rel=0.01)
    assert second.metrics.non_torch_bytes == pytest.approx(
        first.metrics.non_torch_bytes, abs=16 * MiB
    )


def test_a_neighbour_is_named_when_it_leaves_too_little(vram, engine, card):
    beside = engine.with_params({"cotenant": card * 45 // 100})
    failure = vram.run(beside).failure
    assert failure.kind == "startup_free_memory"
    assert failure.holders.neighbour_bytes == pytest.approx(card * 0.45, rel=0.01)

    vram.check(beside, gpu_memory_utilization=0.45)


@pytest.mark.vllm
def test_vllm_0_9_0_charges_itself_for_the_neighbour_and_0_9_1_does_not(vram, card):
    neighbour = card * 45 // 100
    failure = vram.run(vram.case(MATRIX, k="0.9.0", cotenant=neighbour)).failure
    assert failure.kind == "kv_cache_too_small"

    cured = vram.check(vram.case(MATRIX, k="0.9.1", cotenant=neighbour))
    assert cured.metrics.kv_cache_bytes > 0
