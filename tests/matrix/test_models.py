"""Where model shapes come from."""

import json
import os
import subprocess
import sys

import pytest

from harness.errors import BadInput
from harness.models import Shape, read_shape, resolve_model, shipped_models
from harness.models.depth import with_layers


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


@pytest.mark.parametrize("value", ["8", 8.0, 8.5, True, False, 0, -8])
@pytest.mark.parametrize("name", ["num_attention_heads", "num_key_value_heads", "n_layer"])
def test_a_count_that_no_engine_takes_is_refused(tmp_path, name, value):
    folder = write_config(tmp_path / "model", text_config={name: value})
    with pytest.raises(BadInput, match=f"config.json: {name} is {json.dumps(value)}, but must be"):
        read_shape(folder)


@pytest.mark.parametrize(
    "config",
    [
        {"num_attention_heads": [4, 8], "num_key_value_heads": None, "num_experts": 0},
        {"model_type": "mamba2", "num_attention_heads": 0, "max_position_embeddings": 1e6},
    ],
)
def test_counts_by_layer_or_for_absent_parts_are_accepted(tmp_path, config):
    assert read_shape(write_config(tmp_path / "model", **config)) == Shape(None, None, None, False)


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


def test_layers_cuts_the_decoder_and_what_is_listed_per_layer():
    kinds = ["sliding", "full"] * 3
    decoder = {"num_hidden_layers": 6, "layer_types": kinds, "mlp_only_layers": [0, 4]}
    whole = {"text_config": decoder, "vision_config": {"num_hidden_layers": 6}}
    cut = json.loads(with_layers(json.dumps(whole).encode(), 2))
    assert cut["text_config"] == {
        "num_hidden_layers": 2,
        "layer_types": kinds[:2],
        "mlp_only_layers": [0],
    }
    assert cut["vision_config"] == whole["vision_config"]
    assert json.loads(with_layers(json.dumps(whole).encode(), 9)) == whole
