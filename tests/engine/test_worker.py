"""Whole runs on the emulated driver, which enforces CUDA's rules of capture."""

import json
import os
import sys
from pathlib import Path

import pytest

import harness
from harness.emulator import REPORT_VARIABLE, EmulatedBox, parse_box, unknown_calls
from tests.engine.launching import run_ranks

pytestmark = pytest.mark.slow

PACKAGE = Path(harness.__file__).parent
GIB = 2**30

# Stands where the probe would, and prints each mark.
LISTENER = """
import atexit, contextlib, json, sys

def say(*mark):
    print(json.dumps(mark))
    return contextlib.nullcontext()

phase = lambda name: say("phase", name)
graph = lambda size, mode: say("graph", size, mode)
report = lambda **figures: say("report", figures)
round = lambda: say("round")
hold = lambda: say("hold")
atexit.register(lambda: say("imported", sorted({"harness", "torch._dynamo"} & set(sys.modules))))
"""


@pytest.fixture
def launch(tmp_path):
    box = EmulatedBox(parse_box("4xL4", Path()), tmp_path / "box")
    (tmp_path / "vram_engine").symlink_to(PACKAGE / "injected" / "engine")
    (tmp_path / "vram_probe.py").write_text(LISTENER)
    variables = box.environment(sys.executable, os.environ)
    variables |= {"PYTHONPATH": str(tmp_path), REPORT_VARIABLE: str(tmp_path / "unknown")}

    def run(model, arguments, ranks=1):
        command = ["-m", "vram_engine", "--model", PACKAGE / "models" / "shapes" / model]
        finished = run_ranks(ranks, [*command, *arguments.split()], variables)
        assert unknown_calls(tmp_path / "unknown") == []
        return finished

    return run


def marks(rank, kind):
    said = [json.loads(line) for line in rank.stdout.splitlines() if line.startswith('["')]
    return [mark[1:] for mark in said if mark[0] == kind]


def phases(rank):
    return [name for (name,) in marks(rank, "phase")]


def figures(rank):
    return {name: value for (report,) in marks(rank, "report") for name, value in report.items()}


def test_four_ranks_go_through_every_phase_even_with_an_idle_replica(launch):
    ranks = launch(
        "tiny-moe",
        "--dp 2 --tp 2 --expert-parallel --cuda-graph-sizes 1,64,8 --max-num-seqs 4 "
        "--num-prompts 1 --prompt-len 100 --max-num-batched-tokens 64 --prompt-logprobs 2",
        ranks=4,
    )
    for rank in ranks:
        assert rank.returncode == 0, rank.stderr
        assert phases(rank) == ["load", "profile", "kv_cache", "capture", "warmup", "serve"]
        assert marks(rank, "graph") == [[64, "full"], [8, "full"], [1, "full"]]
        assert marks(rank, "hold") == [[]]
        assert marks(rank, "imported") == [[[]]]
    assert [figures(rank)["scheduled_tokens"] for rank in ranks] == [107, 107, 0, 0]
    assert len({figures(rank)["kv_tokens"] for rank in ranks}) == 1


def test_prompt_logprobs_overflow_an_engine_that_serves_the_prompt_without_them(launch):
    request = "--num-prompts 1 --prompt-len 8000 --cuda-graph-sizes 1,512"
    (plain,) = launch("llama-3.2-1b", request)
    assert plain.returncode == 0, plain.stderr
    reported = figures(plain)
    assert reported["weights_bytes"] == pytest.approx(2 * 1_235_814_400, rel=1e-3)
    assert reported["kv_cache_bytes"] == reported["kv_tokens"] * 16 * 2 * 8 * 64 * 2
    parts = ("weights_bytes", "activation_peak_bytes", "kv_cache_bytes")
    budget = 0.9 * 22.05 * GIB
    assert budget - GIB / 4 < sum(reported[part] for part in parts) < budget

    (scored,) = launch("llama-3.2-1b", f"{request} --prompt-logprobs 1")
    assert scored.returncode == 1
    assert "OutOfMemoryError" in scored.stderr
    assert phases(scored)[-1] == "serve"
    assert figures(scored)["kv_tokens"] == reported["kv_tokens"]


@pytest.mark.parametrize(
    ("model", "arguments", "error", "phase"),
    [
        ("tiny", "--gpu-memory-utilization 1", "NotEnoughFreeMemory: ", "load"),
        ("llama-3.1-8b", "", "KVCacheTooSmall: ", "kv_cache"),
    ],
)
def test_start_up_failures_are_named(launch, model, arguments, error, phase):
    (rank,) = launch(model, arguments)
    assert rank.returncode == 1
    assert error in rank.stderr
    assert phases(rank)[-1] == phase
    assert marks(rank, "hold") == []
