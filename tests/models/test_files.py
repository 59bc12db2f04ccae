"""Which of a model's files reach the engine, what is made up, and what a folder is said to lack."""

import json
import struct

import pytest
import yaml

from benchmarks.kinds.study import STUDY
from harness.errors import BadInput
from harness.matrix import load_matrix
from harness.models.checkpoint import folder_dtypes
from harness.workloads import vllm
from harness.workloads.model_files import prepare

CONFIGS = {name: kind["config"] for name, kind in STUDY["kinds"].items()}
PLAIN, GPTQ, GEMMA = CONFIGS["lora"], CONFIGS["gptq"], CONFIGS["gemma3"]
WHOLE = {
    "preprocessor_config.json": {"size": 112},
    "processor_config.json": {"image_seq_length": 16},
    "tokenizer.json": {"model": {}},
    "tokenizer_config.json": {"chat_template": "{{ messages }}"},
}


@pytest.fixture
def prepared(tmp_path):
    """The files that the engine gets for a folder, and the result's notes."""

    def prepared(config, files=None, **params):
        for name, content in ({"config.json": config} | (files or {})).items():
            path = tmp_path / "model" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(
                content if isinstance(content, bytes) else json.dumps(content).encode()
            )
        matrix = {"workload": {"kind": "vllm"}, "params": {"model": "./model", **params}}
        (tmp_path / "m.yaml").write_text(yaml.safe_dump(matrix))
        [case] = load_matrix(tmp_path / "m.yaml").cases
        files, notes = prepare(vllm.attachments(case), case)
        return {path.removeprefix("model/"): data for path, data in files.items()}, notes

    return prepared


def safetensors(**dtypes):
    header = {
        name: {"dtype": dtype, "shape": [1], "data_offsets": [4 * n, 4 * n + 4]}
        for n, (name, dtype) in enumerate(dtypes.items())
    }
    text = json.dumps(header | {"__metadata__": {"format": "pt"}}).encode()
    return struct.pack("<Q", len(text)) + text + bytes(4 * len(dtypes))


def without(*names):
    return {name: content for name, content in WHOLE.items() if name not in names}


@pytest.mark.parametrize("trusted", [False, True])
def test_small_files_travel_and_weights_do_not(prepared, trusted):
    wanted = {"tokenizer.model": b"\xff", "1_Pooling/config.json": {}, "chat_template.jinja": b""}
    others = {"model.safetensors": b"", "model.safetensors.index.json": {}, "onnx/config.json": {}}
    files = wanted | others | {"._config.json": b"\0", "tokenization.py": b""}
    got, notes = prepared(PLAIN, files, **{"engine_args.trust_remote_code": trusted})
    assert set(got) == {"config.json", *wanted, *["tokenization.py"] * trusted}
    assert notes == []


def test_a_whole_multimodal_folder_is_left_alone(prepared):
    got, notes = prepared(GEMMA, WHOLE, images=1)
    assert {name: json.loads(data) for name, data in got.items()} == WHOLE | {"config.json": GEMMA}
    assert notes == []


def test_a_git_lfs_pointer_counts_as_a_missing_file(prepared):
    pointer = b"version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 12\n"
    got, [note] = prepared(GEMMA, WHOLE | {"tokenizer.json": pointer})
    assert note.startswith("The model has no tokenizer.json. A made-up tokenizer stood in")
    assert "model" in json.loads(got["tokenizer.json"])


def test_gptq_gets_the_headers_of_its_weights_and_no_data(prepared, tmp_path):
    shards = {"a.safetensors": safetensors(qweight="I32"), "b.safetensors": safetensors(norm="F32")}
    got, notes = prepared(GPTQ, shards)
    data = got["model.safetensors"]
    (tmp_path / "model.safetensors").write_bytes(data)
    assert folder_dtypes(tmp_path) == {"qweight": "I32", "norm": "F32"}
    assert len(data) == 8 + struct.unpack("<Q", data[:8])[0]
    assert (json.loads(got["config.json"]), notes) == (GPTQ, [])


@pytest.mark.parametrize("files", [{}, {"model.safetensors": b"version https://git-lfs"}])
def test_gptq_without_headers_quantizes_each_linear_layer_and_says_so(prepared, files):
    got, [note] = prepared(GPTQ, files)
    [parts] = json.loads(got["config.json"])["quantization_config"]["modules_in_block_to_quantize"]
    layers = ["self_attn.q_proj", "mlp.down_proj", "mlp.gate", "lm_head"]
    assert [any(part in layer for part in parts) for layer in layers] == [True, True, False, False]
    assert note.startswith("The model has no *.safetensors")


def test_a_made_up_tokenizer_has_the_configs_special_tokens(prepared):
    got, [note] = prepared(GEMMA, images=1)
    tokenizer = json.loads(got["tokenizer.json"])
    ids = {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    assert (ids["<start_of_image>"], ids["<image_soft_token>"]) == (4000, 4002)
    vocabulary = tokenizer["model"]["vocab"]
    assert sorted(vocabulary.values()) == list(range(4003))
    assert json.loads(got["preprocessor_config.json"])["size"] == {"height": 112, "width": 112}
    assert "no preprocessor_config.json or tokenizer.json" in note and "112 by 112" in note


@pytest.mark.parametrize("number", [10**12, -1, "4002"])
def test_an_impossible_token_id_is_refused(prepared, number):
    with pytest.raises(BadInput, match="gives <image_soft_token> the id"):
        prepared(GEMMA | {"image_token_index": number})


@pytest.mark.parametrize(
    ("config", "files", "params", "lack"),
    [
        (GEMMA, without("preprocessor_config.json"), {}, "preprocessor_config.json. A made-up"),
        (GEMMA, without("tokenizer.json"), {}, "tokenizer.json. A made-up"),
        (GEMMA, without("tokenizer_config.json"), {}, "tokenizer_config.json"),
        (GEMMA, without("tokenizer.json") | {"vocab.json": {}}, {}, "merges.txt"),
        (GEMMA, WHOLE | {"tokenizer_config.json": {}}, {"images": 1}, "chat_template.jinja"),
        (
            GEMMA | {"model_type": "new"},
            {},
            {},
            "preprocessor_config.json or tokenizer.json, which",
        ),
        (PLAIN, {}, {"engine_args.quantization": "awq_marlin"}, "quantize_config.json"),
        (PLAIN, {}, {"engine_args.quantization": "modelopt_fp4"}, "hf_quant_config.json"),
        (
            PLAIN | {"auto_map": {"AutoConfig": "shape.Config", "AutoModel": "modeling_new.Model"}},
            {},
            {"engine_args.trust_remote_code": True},
            "shape.py, which",
        ),
    ],
)
def test_a_folder_is_told_which_file_it_lacks(prepared, config, files, params, lack):
    _, [note] = prepared(config, files, **params)
    assert note.startswith(f"The model has no {lack}")


def test_a_drafts_files_travel_under_its_name_and_are_not_cut(prepared):
    speculation = {"engine_args.speculative_config": {"model": "./model/eagle-head"}}
    got, _ = prepared(PLAIN, {"eagle-head/config.json": PLAIN}, layers=1, **speculation)
    depths = {name: json.loads(data)["num_hidden_layers"] for name, data in got.items()}
    assert depths == {"config.json": 1, "draft/eagle-head/config.json": 2}


@pytest.mark.parametrize(
    ("kinds", "lost"),
    [
        ({"layer_types": ["linear_attention"] * 3 + ["full_attention"] * 5}, "full_attention"),
        ({"full_attention_interval": 4}, "full_attention"),
        ({"hybrid_override_pattern": "M-E*M-E*"}, "MoE or attention"),
        ({"attn_layer_offset": 3, "expert_layer_offset": 1}, "attention"),
        ({"first_k_dense_replace": 3}, "MoE"),
    ],
)
def test_a_cut_that_loses_a_kind_of_layer_says_how_many_keep_it(prepared, kinds, lost):
    config = PLAIN | {"num_hidden_layers": 8} | kinds
    assert prepared(config, layers=2)[1] == [
        f"`layers: 2` leaves the model no {lost} layer. It takes 4 layers to keep one of each kind."
    ]
    assert prepared(config, layers=4)[1] == []


@pytest.mark.parametrize(
    ("files", "params", "message"),
    [
        ({}, {"images": 1}, "takes no images"),
        (
            {},
            {"engine_args.speculative_config": {"model": "./absent"}},
            "draft model: .* not exist",
        ),
        ({"quantize_config.json": b"{"}, {}, "quantize_config.json is not valid JSON"),
    ],
)
def test_mistakes_are_refused_by_name(prepared, files, params, message):
    with pytest.raises(BadInput, match=message):
        prepared(PLAIN, files, **params)
