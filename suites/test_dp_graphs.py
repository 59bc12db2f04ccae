"""CUDA graphs lie outside the engine's budget, and overflow the card (vllm#20138, vllm#20153)."""

import pytest

from harness.units import MiB

SIZES = "1,2,4,8,16,...,512"
MATRIX = "../matrices/incidents/dp-graphs.yaml"
THE_THREADS_BOX = "4x../matrices/profiles/l4-2025.yaml"


def just_too_full(vram, case, card):
    """The case, with its KV cache grown until the graphs miss by 32 MiB."""
    roomy = vram.check(case)
    excess = (roomy.metrics.min_headroom_bytes + 32 * MiB) / card
    utilization = round(case.params["gpu_memory_utilization"] + excess, 4)
    return case.with_params({"gpu_memory_utilization": utilization})


def test_graphs_overflow_a_card_on_which_eager_mode_fits(vram, engine, card):
    layout = {"model": "powermoe-3b", "max_model_len": 4096, "dp": 2, "tp": 2}
    graphs = engine.with_params(layout | {"expert_parallel": True, "cuda_graph_sizes": SIZES})
    full = just_too_full(vram, graphs, card)

    failure = vram.run(full).failure
    assert failure.kind in ("device_oom", "driver_oom")
    assert failure.phase in ("capture", "warmup", "serve")
    assert failure.holders.graph_bytes > 32 * MiB

    vram.check(full, cuda_graph_sizes="eager")


@pytest.mark.vllm
@pytest.mark.vram(box=THE_THREADS_BOX)
def test_vllm_0_9_1_overflows_at_dp_4_and_0_9_0_does_not(vram):
    case = vram.case(MATRIX, k="dp=4")
    failure = vram.check(case).failure
    assert failure.phase in ("capture", "warmup")
    assert failure.holders.graph_bytes > failure.holders.weights_bytes / 2

    assert vram.run(case, vllm="0.9.0").status == "pass"
