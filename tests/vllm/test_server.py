"""vLLM's own HTTP server under load, on an emulated GPU."""

import os

import pytest

from tests.support import harness_json, write

pytestmark = pytest.mark.vllm

VERSION = os.environ.get("VLLM_VERSION", "0.19.0")


def test_a_server_finishes_every_request_sleeps_and_does_not_leak(tmp_path):
    matrix = write(
        tmp_path / "m.yaml",
        f"""
        workload: {{kind: vllm, mode: server, requires: [vllm=={VERSION}]}}
        params:
          {{model: tiny, cuda_graph_sizes: eager, max_num_seqs: 16, max_num_batched_tokens: 64,
           rounds: 8, concurrency: 5, prompt_len: 100, output_len: 12, top_p: 0.9, sleep: 1,
           prompt_logprobs: 1, engine_args.enable_prefix_caching: false}}
        """,
    )
    [case] = harness_json("run", matrix, "--emulate", "1xL4", cwd=tmp_path, timeout=1200)["cases"]
    assert (case["status"], case["metrics"]["leak_bytes"]) == ("pass", 0)
    assert case["metrics"]["min_headroom_bytes"] > 0
    [rank] = case["ranks"]
    assert (rank["rounds"], rank["engine_figures"]["scheduled_requests"]) == (8, 8 * 5)
    assert {"serve", "sleep", "wake"} <= {row["phase"] for row in rank["phases"]}
