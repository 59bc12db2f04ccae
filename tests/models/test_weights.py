"""The check of loaded weights against the config: it sees a wrong load, and passes real ones."""

import json

import pytest

from benchmarks.accuracy.launch import config_of
from benchmarks.accuracy.rows import published
from harness.measure.events import Trace
from harness.measure.weights import check_weights, weights_note
from harness.metrics import Metrics
from harness.results.model import RankResult
from harness.units import GiB

LLAMA = config_of("llama-3.1-8b")
GPTQ = LLAMA | {"quantization_config": {"quant_method": "gptq", "bits": 4, "group_size": 128}}


def note(config, *gib, **params):
    return weights_note(config, params, [round(size * GiB) for size in gib])


def test_a_quantized_model_that_was_loaded_unquantized_is_noticed():
    assert note(GPTQ, 5.4) is None
    assert note(GPTQ, 15.0) == (
        "weights_bytes is 15.00 GiB, but the config implies at most 6.11 GiB for its 4-bit gptq "
        "weights. The engine may have loaded them unquantized."
    )
    assert "7.50 GiB a rank" in note(GPTQ, 7.5, 7.5, tp=2)
    assert "8-bit fp8" in note(LLAMA, 15.0, **{"engine_args.quantization": "fp8"})


def test_no_real_start_is_doubted_but_a_far_smaller_or_larger_one_is():
    checked = set()
    for row in published():
        if "weights" not in row.real or row.not_run:
            continue
        config, weights = config_of(row.params["model"]), row.real["weights"]
        ranks = row.params.get("tp", 1) * row.params.get("pp", 1)
        less, real, more = (note(config, *[weights * n] * ranks, **row.params) for n in (0.4, 1, 2))
        assert real is None, row.label
        if less and more:
            checked.add(row.params["model"])
    assert {"gemma-3-4b", "gpt-oss-20b", "deepseek-v2-lite", "qwen2.5-7b-awq"} <= checked


@pytest.mark.parametrize(
    ("config", "gib", "params"),
    [
        (LLAMA, 20, {"engine_args.enable_lora": True}),
        (LLAMA, 5, {"engine_args.cpu_offload_gb": 10}),
        (LLAMA, 2, {"engine_args.hf_overrides": {"num_hidden_layers": 2}}),
        (LLAMA, 5, {"engine_args.quantization": "bitsandbytes"}),
        (LLAMA, 7.5, {"tp": 2}),  # The other rank left no figure.
        (LLAMA | {"model_type": "unheard_of"}, 1, {}),
        (LLAMA | {"hidden_size": "wide"}, 1, {}),
        (GPTQ | {"quantization_config": {"quant_method": "gptq", "dynamic": {"-:.*": {}}}}, 15, {}),
    ],
)
def test_nothing_is_said_where_the_config_does_not_decide(config, gib, params):
    assert note(config, gib, **params) is None


def test_the_check_reads_what_the_probe_noted():
    def notes(*starts):
        usual = {"event": "arguments", "params": {}, "defaults": {}}
        events = [usual | {"model_config": json.dumps(LLAMA)} | start for start in starts]
        rank = RankResult.model_construct(metrics=Metrics(weights_bytes=8 * GiB))
        return check_weights([Trace("engine", 1, "python", events)], [rank])

    assert "at least 13.98 GiB" in notes({}, {})[0]
    assert notes({"quantized_apart": True}) == []
    assert notes({"model_config": None}) == []
    assert notes({}, {"params": {"model": "another"}}) == []
