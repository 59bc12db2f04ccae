"""Where model shapes come from."""

import json
import os
import subprocess
import sys

import pytest

from harness.errors import BadInput
from harness.models import Shape, read_shape, resolve_model, shipped_models


def write_config(folder, **config):
    folder.mkdir(parents=True)
    (folder / "config.json").write_text(json.dumps(config), encoding="utf-16")
    return folder


def test_every_shipped_model_splits_over_four_gpus(tmp_path):
    shapes = {name: read_shape(resolve_model(name, tmp_path)) for name in shipped_models()}
    assert all(shape.heads % 4 == shape.kv_heads % 4 == 0 for shape in shapes.values())
    assert {name for name, shape in shapes.items() if shape.has_experts} == {
        "powermoe-3b",
        "qwen3-30b-a3b",
        "tiny-moe",
    }


def test_a_folder_is_relative_to_the_matrix_and_hides_a_shipped_name(tmp_path):
    for name in ("my models/été", "tiny"):
        folder = write_config(tmp_path / name, text_config={"n_head": 6, "n_routed_experts": 4})
        assert resolve_model(name, tmp_path) == folder
        assert resolve_model(f"{folder}/config.json", tmp_path / "elsewhere") == folder
        assert read_shape(folder) == Shape(heads=6, kv_heads=6, layers=None, has_experts=True)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("llama-3.1-8", "Did you mean 'llama-3.1-8b'"),
        ("x" * 300, "Shipped: "),
        ("models", "has no config.json"),
        ("models/absent", "does not exist"),
        ("./absent", "does not exist"),
    ],
    ids=range(5),
)
def test_a_mistake_is_not_taken_for_a_hub_id(tmp_path, name, message):
    (tmp_path / "models").mkdir()
    with pytest.raises(BadInput, match=message):
        resolve_model(name, tmp_path)


def test_a_damaged_config_is_named(refusal, folder):
    (write_config(folder / "damaged") / "config.json").write_text("{")
    message = refusal("workload: {kind: vllm}\nparams: {model: damaged}")
    assert message.startswith("m.yaml:2: damaged/config.json is not valid JSON")


def test_hub_models_are_checked_from_the_cache_when_offline(tmp_path):
    repository, revision = tmp_path / "hub/models--org--cached", "a" * 40
    write_config(repository / "snapshots" / revision, num_attention_heads=6)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(revision)
    (tmp_path / "m.yaml").write_text(
        "workload: {kind: vllm}\nmatrix: {model: [org/cached, org/absent], tp: 4}"
    )
    script = """
import pathlib
from harness.errors import HarnessError
from harness.matrix import load_matrix
matrix = load_matrix(pathlib.Path("m.yaml"))
for case in matrix.cases:
    try:
        matrix.check_models([case])
    except HarnessError as error:
        print(int(error.exit_code), error)
"""
    env = os.environ | {"HF_HUB_CACHE": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "1"}
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=env)
    cached, absent = output.decode().splitlines()
    assert cached.startswith("2 m.yaml:2: ")
    assert "does not divide the 6 attention heads" in cached
    assert absent.startswith("3 cannot reach the hub")
