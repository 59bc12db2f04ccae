"""Stock vLLM on emulated GPUs. `make test-vllm` runs these; the first run installs about 10 GB."""

import os
import re
from pathlib import Path

import pytest

from harness.matrix import load_matrix
from harness.packages.environments import interpreter_for
from harness.units import GiB, MiB
from tests.support import ROOT, by_param, harness_json, log_of, write

pytestmark = pytest.mark.vllm

VERSION = os.environ.get("VLLM_VERSION", "0.19.0")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vllm")
    matrix = write(
        folder / "m.yaml",
        f"""
        workload: {{kind: vllm, requires: [vllm=={VERSION}]}}
        params: {{cuda_graph_sizes: [1, 8], max_num_seqs: 16, num_prompts: 4, prompt_len: 50}}
        include:
          - {{model: tiny-moe, dp: 2, expert_parallel: true}}
          - {{model: tiny, tp: 2}}
        """,
    )
    return harness_json("run", matrix, "--emulate", "4xL4", cwd=folder, timeout=1200)


@pytest.mark.parametrize(("model", "prompts"), [("tiny-moe", 2), ("tiny", 4)], ids=["dp2", "tp2"])
def test_each_rank_has_phases_graphs_and_scheduled_requests(run, model, prompts):
    case = by_param(run, "model")[model]
    assert (case["status"], case["notes"], case["unknown_calls"]) == ("pass", [], [])
    assert case["environment"]["engine"] == f"vllm {VERSION}"
    assert case["environment"]["compile_cache"] == "cold"
    assert [rank["rank"] for rank in case["ranks"]] == [0, 1]
    assert len({rank["gpu"] for rank in case["ranks"]}) == 2
    for rank in case["ranks"]:
        phases = list(dict.fromkeys(phase["phase"] for phase in rank["phases"]))
        assert phases == ["load", "profile", "kv_cache", "warmup", "capture", "serve"]
        rows = [row for row in rank["graphs"] if row["phase"] == "capture"]
        piecewise = [(row["size"], row["count"]) for row in rows if row["mode"] == "piecewise"]
        assert piecewise == [(8, 3), (1, 3)]  # Two layers' attention cuts the model in three.
        assert rank["engine_figures"]["scheduled_requests"] == prompts
        assert rank["engine_figures"]["scheduled_tokens"] > 50 * prompts
        unmeasured = [name for name, value in rank["metrics"].items() if value is None]
        assert unmeasured == ["leak_bytes", "retained_bytes", "asleep_bytes"]


def test_figures_agree_with_vllms_own_log(run):
    case = by_param(run, "model")["tiny"]
    log, metrics = log_of(run, case, "dp0"), case["ranks"][0]["metrics"]

    def logged(pattern):
        return float(re.search(pattern, log)[1].replace(",", ""))

    assert metrics["kv_tokens"] == logged(r"KV cache size: ([\d,]+) tokens")
    extended = "Extended KV cache" in log
    budget = logged(r"blocks \(([\d.]+) GiB" if extended else r"KV cache memory: ([\d.]+) GiB")
    assert metrics["kv_cache_bytes"] == pytest.approx(budget * GiB, rel=0.01)
    weights = logged(r"Model loading took ([\d.]+) GiB") * GiB
    assert metrics["weights_bytes"] == pytest.approx(weights, abs=6 * MiB)
    graphs = logged(r"Graph capturing finished.* took ([\d.]+) GiB") * GiB
    assert metrics["graph_bytes"] == pytest.approx(graphs, abs=32 * MiB)


def test_a_users_own_script_gets_the_same_detail_and_a_matrix(tmp_path):
    write(
        tmp_path / "script.py",
        f"""
        import vllm
        if __name__ == "__main__":
            vllm.LLM(
                "{ROOT}/harness/models/shapes/tiny", load_format="dummy", skip_tokenizer_init=True,
                enforce_eager=True, block_size=32, gpu_memory_utilization=0.002, hf_token="s3cret",
            )
        """,
    )
    python = interpreter_for((f"vllm=={VERSION}",), tmp_path)
    command = ["--emulate", "1xL4", "--", python, "script.py"]
    run = harness_json("record", *command, cwd=tmp_path, code=1, PYTHONDONTWRITEBYTECODE="")
    [case] = run["cases"]
    assert (case["status"], case["failure"]["kind"]) == ("oom", "kv_cache_too_small")
    assert case["metrics"]["weights_bytes"] > 0

    file = Path(run["run_dir"], "matrix.yaml")
    [saved] = load_matrix(file).cases
    assert (saved.workload.kind, saved.workload.python, saved.graph_sizes) == ("vllm", python, [])
    assert saved.params["engine_args.block_size"] == 32
    assert saved.params["gpu_memory_utilization"] == 0.002
    assert not {"max_num_seqs", "max_num_batched_tokens", "dtype"} & set(saved.params)
    assert "#   max_num_seqs: 256\n" in file.read_text()
    assert saved.workload.env == {}
    assert "s3cret" not in file.read_text()
