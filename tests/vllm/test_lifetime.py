"""One engine in the script's own process: it sleeps, wakes, is deleted, and blocks the next."""

import pytest

from harness.packages.environments import interpreter_for
from harness.units import GiB, MiB
from tests.support import ROOT, harness_json, write

pytestmark = pytest.mark.vllm

#: `del llm` frees nothing in this release.
VERSION = "0.19.0"
SCRIPT = f"""
import gc, torch, vllm
def start(**more):
    return vllm.LLM(
        "{ROOT}/harness/models/shapes/tiny", load_format="dummy", skip_tokenizer_init=True,
        enforce_eager=True, gpu_memory_utilization=0.7, max_model_len=256, max_num_seqs=2, **more
    )
llm = start(enable_sleep_mode=True)
llm.sleep(level=2)
torch.empty(17 << 30, dtype=torch.uint8, device="cuda")
torch.cuda.empty_cache()
llm.wake_up()
del llm
gc.collect()
bystander = torch.empty(1 << 30, dtype=torch.uint8, device="cuda")
start()
"""


def test_sleep_wake_and_a_second_engine(tmp_path):
    python = interpreter_for((f"vllm=={VERSION}",), tmp_path)
    command = ["--emulate", "1xL4", "--", python, write(tmp_path / "script.py", SCRIPT)]
    env = {"VLLM_ENABLE_V1_MULTIPROCESSING": "0", "PYTHONDONTWRITEBYTECODE": ""}
    [case] = harness_json("record", *command, cwd=tmp_path, code=1, timeout=1200, **env)["cases"]
    first, failure = case["ranks"][0], case["failure"]
    metrics = first["metrics"]
    assert [row["phase"] for row in first["phases"]][-2:] == ["sleep", "wake"]
    assert metrics["asleep_bytes"] == pytest.approx(metrics["non_torch_bytes"], abs=100 * MiB)
    assert metrics["peak_allocated_bytes"] == pytest.approx(17 * GiB, abs=100 * MiB)
    assert metrics["retained_bytes"] == pytest.approx(metrics["kv_cache_bytes"], abs=100 * MiB)
    assert first["retained_lines"][0]["file"].startswith("vllm/")

    assert (failure["kind"], failure["engine"]) == ("startup_free_memory", 1)
    assert failure["holders"]["kv_cache_bytes"] == metrics["kv_cache_bytes"]
    assert "its KV cache" in failure["advice"][0] and "Other processes" not in str(
        failure["advice"]
    )
