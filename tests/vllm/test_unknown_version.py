"""A vLLM whose insides the hooks do not know. The stand-in plays a future release."""

import sys

import pytest

from harness.units import MiB
from tests.support import ROOT, harness, harness_json, torch_script, write

pytestmark = pytest.mark.slow


def test_graphs_and_totals_are_still_recorded_and_the_gaps_named(tmp_path):
    write(tmp_path / "vllm/__init__.py", "__version__ = '9.0'")
    torch_script(
        tmp_path / "vllm/v1/worker/gpu_worker.py",
        """
        class Worker:
            def load_model(self):
                self.weights = mib(100)
            def get_ready(self):
                self.graph = capture(lambda: mib(64).zero_())
        """,
    )
    program = "from vllm.v1.worker.gpu_worker import *; w = Worker(); w.load_model(); w.get_ready()"
    command = ["--emulate", "1xL4", "--", sys.executable, "-c", program]
    [case] = harness_json("record", *command, cwd=tmp_path)["cases"]
    assert (case["status"], case["environment"]["engine"]) == ("pass", "vllm 9.0")
    assert case["ranks"][0]["graphs"][0]["pool_bytes"] >= 64 * MiB
    assert case["metrics"]["peak_allocated_bytes"] >= 164 * MiB
    assert case["metrics"]["weights_bytes"] is None
    assert any("no Worker.initialize_from_config" in note for note in case["notes"])


def test_an_interpreter_without_vllm_is_bad_input(tmp_path):
    write(tmp_path / "m.yaml", "{workload: {kind: vllm}, params: {model: tiny}}")
    done = harness("run", "m.yaml", "--emulate", "1xL4", cwd=tmp_path, code=2, PYTHONPATH=str(ROOT))
    assert "requires: [vllm==VERSION]" in done.stderr
