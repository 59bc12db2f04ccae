"""A bisect of an engine stops each launch early, and checks what `layers` found."""

import pytest

from harness import MiB
from tests.bisect.repos import Repo, revisions
from tests.support import PRELUDE, harness_json, write

pytestmark = pytest.mark.slow

#: The repository's own `vllm`. It loads weights, and then never finishes serving.
ENGINE = """
import json, vram_probe
__version__ = "0"
def LLM(model, **others):
    with open(model + "/config.json") as config:
        layers = json.load(config)["num_hidden_layers"]
    with vram_probe.phase("load"):
        weights = mib({size})
        vram_probe.report(weights_bytes=weights.numel())
    with vram_probe.phase("serve"):
        time.sleep(600)
"""
MATRIX = """
    workload: {kind: vllm}
    params: {model: powermoe-3b, layers: 2, engine_args.tokenizer: unused}
    timeout: 2m
"""


@pytest.fixture(scope="module")
def bisected(tmp_path_factory):
    """One commit grows every layer of the 32, and the next grows only a shallow model."""
    folder = tmp_path_factory.mktemp("short-cuts")
    write(folder / "m.yaml", MATRIX)
    repo = Repo(folder / "repo")
    good, deep, shallow = (
        repo.commit({"vllm/__init__.py": PRELUDE + ENGINE.format(size=size)})
        for size in ("10 * layers", "50 * layers", "max(50 * layers, 200)")
    )
    options = ["--repo", "repo", "--good", good, "--bad", shallow, "--metric", "weights_bytes"]
    found = harness_json("bisect commits", "m.yaml", *options, "--emulate", "2xL4", cwd=folder)
    assert revisions(found) == [deep, shallow]
    return found


def test_a_launch_is_stopped_once_its_metric_is_known(bisected):
    # One that was left to run would time out.
    assert {probe["status"] for probe in bisected["probes"]} == {"pass"}


def test_a_culprit_is_measured_again_on_the_whole_model(bisected):
    deep, _ = bisected["culprits"]
    assert (deep["delta"], deep["full_size"]["delta"]) == (2 * 40 * MiB, 32 * 40 * MiB)
    assert not any(deep["revision"][:10] in note for note in bisected["notes"])


def test_a_step_that_only_the_cut_model_shows_is_not_confirmed(bisected):
    _, shallow = bisected["culprits"]
    assert (shallow["delta"], shallow["full_size"]) == (100 * MiB, None)
    note = f"{shallow['revision'][:10]} is not confirmed: the whole model does not show its step."
    assert note in bisected["notes"]
