"""One start of stock SGLang on an emulated GPU, from a server's command line to the table of cards.

`make test-sglang` runs it; the first run installs about 10 GB.
"""

import os
import re
from pathlib import Path

import pytest

from harness.packages.environments import interpreter_for
from harness.units import GiB, MiB
from tests.support import harness, harness_json, log_of

pytestmark = pytest.mark.sglang

VERSION = os.environ.get("SGLANG_VERSION", "0.5.22")
COMMAND = f"""
    docker run --gpus all lmsysorg/sglang:v{VERSION} python3 -m sglang.launch_server \\
        --model-path tiny --context-length 1024 --mem-fraction-static 0.5 --port 30000 \\
        --chunked-prefill-size 512 --cuda-graph-bs-decode 1 8 --cuda-graph-bs-prefill 16 64
"""
LOAD = {"box": "1xL4", "rounds": 6, "num_prompts": 3, "sleep": 2}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sglang")
    harness("init", "--from", COMMAND, cwd=folder)
    settings = [f"--set={name}={value}" for name, value in LOAD.items()]
    # Each of its processes would otherwise import some 250 models.
    environment = Path(interpreter_for((f"sglang=={VERSION}",), folder)).parents[1]
    models = {file.stem for file in environment.glob("lib/*/site-packages/sglang/srt/models/*.py")}
    env = {"SGLANG_DISABLED_MODEL_ARCHS": ",".join(sorted(models - {"llama"}))}
    return harness_json("run", "matrix.yaml", *settings, cwd=folder, timeout=1200, **env)


@pytest.fixture
def case(run):
    [only] = run["cases"]
    return only


def test_it_passes_with_every_phase_and_a_row_for_each_graph(case):
    assert (case["status"], case["notes"], case["unknown_calls"]) == ("pass", [], [])
    assert case["environment"]["engine"] == f"sglang {VERSION}"
    [rank] = case["ranks"]
    phases = list(dict.fromkeys(phase["phase"] for phase in rank["phases"]))
    assert phases == ["load", "kv_cache", "warmup", "capture", "serve", "sleep", "wake"]
    rows = [(row["mode"], row["size"], row["count"]) for row in rank["graphs"]]
    # Two layers' attention cuts a prefill graph in three.
    assert rows == [("prefill", 64, 3), ("prefill", 16, 3), ("decode", 8, 1), ("decode", 1, 1)]


def test_every_request_is_served_and_sleep_frees_the_cache(case):
    [rank], metrics = case["ranks"], case["metrics"]
    assert (rank["rounds"], metrics["leak_bytes"]) == (6, 0)
    # The server warms itself up with one more.
    assert rank["engine_figures"]["scheduled_requests"] == 6 * 3 + 1
    assert rank["engine_figures"]["largest_step_tokens"] == 512
    assert metrics["asleep_bytes"] < 2 * GiB < metrics["kv_cache_bytes"]


def test_figures_agree_with_sglangs_own_log(run, case):
    log, metrics = log_of(run, case, "server"), case["metrics"]

    def logged(pattern):
        return sum(map(float, re.findall(pattern, log))) * GiB

    assert f"max_total_num_tokens={metrics['kv_tokens']}," in log
    cache = logged(r"[KV] size: ([\d.]+) GB")
    assert metrics["kv_cache_bytes"] == pytest.approx(cache, abs=16 * MiB)
    graphs = logged(r"CUDA graph end\..* mem usage=([\d.]+) GB")
    assert case["ranks"][0]["engine_figures"]["sglang_graph_bytes"] == pytest.approx(
        graphs, abs=16 * MiB
    )


def test_the_report_has_the_cards_row(run, case, tmp_path):
    tokens = case["metrics"]["kv_tokens"]
    page = harness("report", run["run_dir"], "--format", "markdown", cwd=tmp_path).stdout
    assert re.search(rf"1xL4.*yes.*GiB.*{tokens:,}.*{tokens // 1024:,}\.\d", page), page
