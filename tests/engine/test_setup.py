"""Settings, model sizes and the cache budget: what is decided before any kernel runs."""

import json
from pathlib import Path

import pytest
import torch

import harness
from harness.injected.engine.budget import (
    KVCacheTooSmall,
    MemoryBudget,
    NotEnoughFreeMemory,
    count_blocks,
)
from harness.injected.engine.config import ModelConfig
from harness.injected.engine.model import Model
from harness.injected.engine.parallel import Group, Parallel
from harness.injected.engine.settings import parse_settings
from harness.injected.engine.weights import Loader

pytestmark = pytest.mark.slow

SHAPES = Path(harness.__file__).parent / "models" / "shapes"
PUBLISHED_PARAMETERS = {
    "llama-3.1-8b": 8_030_261_248,
    "llama-3.2-1b": 1_235_814_400,
    "powermoe-3b": 3_374_286_336 - 49152 * 1536,  # That count has the tied embedding twice.
    "qwen2.5-7b": 7_615_616_512,
    "qwen3-8b": 8_190_735_360,
    "qwen3-14b": 14_768_307_200,
    "qwen3-30b-a3b": 30_532_122_624,
}


def settings_for(*arguments, model="tiny"):
    return parse_settings(["--model", str(SHAPES / model), *arguments])


def count_parameters(model, parallel):
    sizes = []
    loader = Loader(torch.device("meta"), torch.half, lambda into, *_: sizes.append(into.numel()))
    Model(ModelConfig.read(SHAPES / model), parallel, loader)
    return sum(sizes)


@pytest.mark.parametrize("model", PUBLISHED_PARAMETERS)
def test_parameter_counts_match_the_published_checkpoints(model):
    assert count_parameters(model, Parallel()) == PUBLISHED_PARAMETERS[model]


@pytest.mark.parametrize("expert_parallel", [False, True])
def test_replicas_divide_the_experts_between_them(expert_parallel):
    experts = 32 * 40 * 3 * 1536 * 512
    held = count_parameters("powermoe-3b", Parallel(Group(1, 4), Group(), expert_parallel))
    assert held == PUBLISHED_PARAMETERS["powermoe-3b"] - experts * 3 // 4


def test_a_tp_that_splits_heads_unevenly_is_refused():
    with pytest.raises(ValueError, match="tp=3 cannot split 24 attention heads with 8 KV heads"):
        count_parameters("powermoe-3b", Parallel(tp=Group(0, 3)))


def test_graph_sizes():
    assert len(settings_for().cuda_graph_sizes) == 67
    assert settings_for("--max-cuda-graph-size", "500").cuda_graph_sizes[-1] == 496
    assert settings_for("--cuda-graph-sizes", "eager").cuda_graph_sizes == ()
    asked = settings_for("--cuda-graph-sizes", "64,1,64", "--max-num-seqs", "2")
    assert asked.cuda_graph_sizes == (1, 64)


def test_auto_dtype_is_the_half_precision_that_the_card_has():
    float32_model = settings_for(model="powermoe-3b")
    assert float32_model.torch_dtype((8, 9)) == torch.bfloat16
    assert float32_model.torch_dtype((7, 5)) == torch.float16
    with pytest.raises(ValueError, match="use float16"):
        settings_for("--dtype", "bfloat16").torch_dtype((7, 5))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--gpu-memory-utilization 1.5", "gpu_memory_utilization must be"),
        ("--max-num-seqs 64 --max-num-batched-tokens 32", "is below max_num_seqs"),
        ("--max-model-len 64 --prompt-len 64", "no room for an output token"),
        ("--cuda-graph-sizes 1,0", "0 is not a positive integer"),
        ("--prompt-logprobs -1", "prompt_logprobs must be"),
    ],
)
def test_bad_settings_name_their_cause(arguments, cause, capsys):
    with pytest.raises(SystemExit, match="2"):
        settings_for(*arguments.split())
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_is_read_however_it_was_saved(tmp_path, encoding):
    config = json.loads((SHAPES / "tiny" / "config.json").read_text())
    config["dtype"] = config.pop("torch_dtype")
    config["rope_parameters"] = {"rope_theta": config.pop("rope_theta")}
    (tmp_path / "config.json").write_text(json.dumps(config | {"head_dim": None}), encoding)
    assert ModelConfig.read(tmp_path) == ModelConfig.read(SHAPES / "tiny")


@pytest.mark.parametrize("value", ["8", 8.0, True, 0, -8, [8]])
@pytest.mark.parametrize("name", ["num_attention_heads", "num_hidden_layers", "vocab_size"])
def test_a_count_that_is_no_positive_whole_number_is_refused(name, value):
    config = json.loads((SHAPES / "tiny" / "config.json").read_text())
    with pytest.raises(ValueError, match=f"{name} is .* whole number of at least 1"):
        ModelConfig.from_dict(config | {name: value})


def test_an_unknown_architecture_is_refused(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "mamba"}')
    with pytest.raises(ValueError, match="this model is mamba"):
        ModelConfig.read(tmp_path)


def test_the_whole_budget_must_be_free_at_start_up():
    assert MemoryBudget.claim(0.5, free=500, total=1000).allowed_bytes == 500
    with pytest.raises(NotEnoughFreeMemory) as caught:
        MemoryBudget.claim(0.5, free=499, total=1000)
    assert (caught.value.requested_bytes, caught.value.free_bytes) == (500, 499)


@pytest.mark.parametrize(("available", "advice"), [(499, "max_model_len to 48"), (-1, "use up")])
def test_the_cache_must_hold_the_longest_request_beside_the_null_block(available, advice):
    assert count_blocks(599, block_bytes=100, max_model_len=64) == 5
    with pytest.raises(KVCacheTooSmall, match=advice) as caught:
        count_blocks(available, block_bytes=100, max_model_len=64)
    assert (caught.value.requested_bytes, caught.value.free_bytes) == (500, max(0, available))
