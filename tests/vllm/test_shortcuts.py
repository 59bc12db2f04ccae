"""What makes an emulated start quicker moves no figure."""

import pytest

from harness.units import MiB
from tests.support import by_param, harness_json, write
from tests.vllm.test_wheel import VERSION

pytestmark = [
    pytest.mark.vllm,
    pytest.mark.skipif(VERSION != "0.19.0", reason="other releases take fewer short cuts"),
]


def test_starts_at_once_compile_once_and_have_the_figures_of_a_full_start(tmp_path):
    matrix = write(
        tmp_path / "m.yaml",
        f"""
        workload:
          kind: vllm
          requires: [vllm=={VERSION}]
          env: {{VRAM_EMULATOR_SHORTCUTS: "{{on}}", VRAM_EMULATOR_COMPILES: "{tmp_path}/compiles"}}
        params:
          model: tiny
          engine_args.hf_overrides: {{num_hidden_layers: 5}}
          max_num_seqs: 16
          num_prompts: 1
        include:
          - {{"on": 1, output_len: 4, cuda_graph_sizes: [1, 8]}}
          - {{"on": 1, output_len: 3, cuda_graph_sizes: [2, 8]}}
          - {{"on": 0, output_len: 2, cuda_graph_sizes: [1, 8]}}
        """,
    )
    (tmp_path / "compiles").mkdir()
    run = harness_json("run", matrix, "--emulate", "3xL4", cwd=tmp_path, timeout=1200)
    cases = by_param(run, "output_len")
    full = cases.pop(2)
    taken = [
        sorted(set(case["stand_ins"]) & {"vllm-repeated-layers", "vllm-replayed-compile"})
        for case in (full, *cases.values())
    ]
    assert taken[0] == []
    assert sorted(taken[1:]) == [
        ["vllm-repeated-layers"],
        ["vllm-repeated-layers", "vllm-replayed-compile"],
    ]
    for case in cases.values():
        assert (case["status"], case["notes"]) == ("pass", [])
        assert case["environment"] == full["environment"]
        sizes = {name: size for name, size in full["metrics"].items() if name.endswith("_bytes")}
        assert {name: case["metrics"][name] for name in sizes} == pytest.approx(sizes, abs=2 * MiB)
        assert case["metrics"]["activation_peak_bytes"] == sizes["activation_peak_bytes"]


def test_an_engine_with_a_draft_compiles_both_models_every_time(tmp_path):
    matrix = write(
        tmp_path / "m.yaml",
        f"""
        workload: {{kind: vllm, requires: [vllm=={VERSION}]}}
        params:
          model: tiny
          cuda_graph_sizes: [4, 8]
          engine_args.speculative_config:
            {{method: draft_model, model: tiny, num_speculative_tokens: 3}}
        matrix: {{output_len: [2, 3]}}
        """,
    )
    run = harness_json("run", matrix, "--emulate", "1xL4", cwd=tmp_path, timeout=900)
    for case in run["cases"]:
        assert case["status"] == "pass"
        assert "vllm-replayed-compile" not in case["stand_ins"]
