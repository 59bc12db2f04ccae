"""CUDA graphs lie outside the engine's budget, and overflow the card (vllm#20138, vllm#20153)."""

import pytest

from harness import GiB, MiB

SIZES = "1,2,4,8,16,...,512"
MATRIX = "../matrices/incidents/dp-graphs.yaml"
#: Newer drivers spend too little on a captured launch for these graphs to overflow.
OLD_DRIVER = "4xL4-cuda12.2"


def just_too_full(vram, case, card):
    """The case, with its KV cache grown until the graphs miss by 32 MiB."""
    roomy = vram.check(case)
    excess = (roomy.metrics.min_headroom_bytes + 32 * MiB) / card
    utilization = round(case.params["gpu_memory_utilization"] + excess, 4)
    return case.with_params({"gpu_memory_utilization": utilization})


def test_graphs_overflow_a_card_on_which_eager_mode_fits(vram, engine, card):
    layout = {"model": "powermoe-3b", "layers": 8, "max_model_len": 4096, "dp": 2, "tp": 2}
    graphs = engine.with_params(layout | {"expert_parallel": True, "cuda_graph_sizes": SIZES})
    full = just_too_full(vram, graphs, card)

    failure = vram.run(full).failure
    assert failure.kind in ("device_oom", "driver_oom")
    assert failure.phase in ("capture", "warmup", "serve")
    assert failure.holders.graph_bytes > 32 * MiB

    vram.check(full, cuda_graph_sizes="eager")


@pytest.mark.vllm
@pytest.mark.vram(box=OLD_DRIVER)
def test_vllm_0_9_1_captures_under_data_parallelism_and_0_9_0_does_not(vram):
    case = vram.case(MATRIX, k="dp=2 and tp=1", num_prompts=4, output_len=4)
    result = vram.run(case)
    failure = result.failure
    assert result.environment.compile_cache in ("cold", "warm")
    assert failure.kind in ("device_oom", "driver_oom")
    assert failure.phase in ("capture", "warmup")
    assert failure.holders.graph_bytes > 2 * GiB

    assert vram.check(case, vllm="0.9.0").metrics.graph_bytes == 0


@pytest.mark.vllm
@pytest.mark.vram(box=OLD_DRIVER)
def test_only_one_of_the_two_lowered_settings_was_needed(vram):
    case = vram.case("../matrices/incidents/two-settings.yaml")
    found = vram.bisect_params(
        case, good={"max_num_seqs": 64, "gpu_memory_utilization": 0.8}, bad={}
    )
    assert found.causes == ["gpu_memory_utilization"]
    [fix] = found.fixes
    assert list(fix) == ["gpu_memory_utilization"]
    assert 0.8 < fix["gpu_memory_utilization"] < 0.9
