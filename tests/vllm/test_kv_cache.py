"""KV caches as vLLM's releases lay them out. A stand-in plays each, since a wheel takes 10 GB."""

import sys

import pytest

from harness.units import MiB
from tests.support import harness_json, torch_script, write

pytestmark = pytest.mark.slow

WORKER = """
from types import SimpleNamespace as Fields

class Runner:
    model_memory_usage = 0
    def profile_run(self): pass
    def capture_model(self): pass

class Worker:
    def __init__(self, allocate, budget):
        self.allocate, self.budget, self.layers = allocate, budget, {}
        self.model_runner, self.cache_config = Runner(), Fields()
        self.vllm_config = Fields(
            model_config=Fields(max_model_len=1000),
            compilation_config=Fields(static_forward_context=self.layers),
        )
    def init_device(self): mib(1)
    def load_model(self): pass
    def determine_available_memory(self): return self.budget * MiB
    def initialize_from_config(self, config):
        first, *others = self.allocate()
        self.model_runner.kv_caches = [first]
        self.layers.update((n, Fields(kv_cache=cache)) for n, cache in enumerate(others))
    def compile_or_warm_up_model(self): pass
    def execute_model(self): pass

def start(allocate, budget=400, blocks_per_request=(63,)):
    worker = Worker(allocate, budget)
    worker.init_device(), worker.load_model(), worker.determine_available_memory()
    groups = [Fields(block_size=16, needs=count) for count in blocks_per_request]
    worker.initialize_from_config(Fields(num_blocks=6300, kv_cache_groups=groups))
    worker.compile_or_warm_up_model()
"""


@pytest.fixture
def record(tmp_path):
    write(tmp_path / "vllm/__init__.py", "__version__ = '9.0'")
    torch_script(tmp_path / "vllm/v1/worker/gpu_worker.py", WORKER)
    write(
        tmp_path / "vllm/v1/core/kv_cache_utils.py",
        """
        def get_max_concurrency_for_kv_cache_config(vllm_config, config):
            return config.num_blocks / sum(group.needs for group in config.kv_cache_groups)
        """,
    )

    def run(*lines):
        program = "\n".join(["from vllm.v1.worker.gpu_worker import *", *lines])
        command = ["--emulate", "1xL4", "--", sys.executable, "-c", program]
        return harness_json("record", *command, cwd=tmp_path)["cases"][0]

    return run


def test_the_size_is_what_was_allocated_however_it_is_laid_out(record):
    case = record(
        "start(lambda: [mib(100) for _ in range(4)])",
        "start(lambda: mib(400).chunk(4))",
        "start(lambda: [mib(200), [mib(200).chunk(2)], mib(50, 'cpu')], 400, (63, 7))",
        "print('GPU KV cache size: 100,000 tokens')",
        "print('Maximum concurrency for 1,000 tokens per request: 100.00x')",
    )
    metrics = [rank["metrics"] for rank in case["ranks"]]
    assert [each["kv_cache_bytes"] for each in metrics] == [400 * MiB] * 3
    assert [each["kv_tokens"] for each in metrics] == [6300 * 16, 6300 * 16, 90_000]
    assert case["notes"] == []


def test_a_release_that_disagrees_with_us_is_noted_with_both_figures(record):
    case = record(
        "start(lambda: [mib(100)], 400, (63, 7))",
        "print('Model loading took 1.50 GiB and 2 seconds')",
        "print('GPU KV cache size: 50,400 tokens')",
        "print('Maximum concurrency for 1,000 tokens per request: 90.00x')",
    )
    cache, weights, tokens = case["notes"]
    assert cache == "kv_cache_bytes is 100 MiB, but vLLM set aside 400 MiB."
    assert weights == "weights_bytes is 0 B, but vLLM logged 1.50 GiB."
    assert tokens.startswith("kv_tokens is 90,000, but vLLM logged 50,400. Ours follows")
