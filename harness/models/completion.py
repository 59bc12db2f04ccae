"""Makes up for what a model's folder lacks, where that can be done truthfully, and says so."""

import re
from collections.abc import Iterator
from typing import Any

from harness.models.checkpoint import HEADERS
from harness.models.files import (
    CONFIG,
    QUANTIZE_CONFIG,
    Files,
    as_file,
    quantization,
    quantization_in,
    table_in,
)
from harness.models.processors import Processor, processor_of
from harness.models.shape import is_multimodal
from harness.models.tokenizer import tokenizer_files

_VOCABULARIES = ("tokenizer.json", "tekken.json", "vocab.json", "vocab.txt", ".model", ".tiktoken")
_PROCESSORS = _PREPROCESSOR, _PROCESSOR = ("preprocessor_config.json", "processor_config.json")
#: By method, the file that has its settings if the config does not.
_QUANTIZED_AHEAD = {
    "gptq": QUANTIZE_CONFIG,
    "awq": QUANTIZE_CONFIG,
    "modelopt": "hf_quant_config.json",
}
_QUANTIZED_MODULES = "modules_in_block_to_quantize"
#: A decoder layer's linear layers, but for an MoE's router. Engines match them as substrings.
_ATTENTION = [f"self_attn.{name}" for name in ("q_", "k_", "v_", "o_", "qkv_", "kv_")]
_FEED_FORWARD = [
    f"mlp.{part}{name}_proj"
    for part in ("", "shared_expert.", "shared_experts.")
    for name in ("gate", "up", "down", "gate_up")
]
#: The same in any family, which will do where there is no vision tower to spare.
_LINEAR = ["_proj", "query_key_value", "dense", "c_attn", "Wqkv", "wqkv", "W_pack"]
_LINEAR += ["fc1", "fc2", "c_fc", "fc_in", "fc_out", ".wo", ".w1", ".w2", ".w3", "experts"]


def complete(
    files: Files, role: str = "model", *, code: bool = False, chat: bool = False, method: str = ""
) -> tuple[Files, list[str]]:
    """The files with what could be made up, and a note on each thing that is lacking.

    With `code` the engine may run the model's own Python, and with `chat` it is sent chats.
    `method` is the quantization that it is told to use.
    """
    files = dict(files)
    lacks = [*_missing_quantization(files, method), *_add_quantized_modules(files)]
    lacks += _add_processor(files)
    if code:
        lacks += _missing_code(files)
    if chat:
        lacks += _missing_template(files)
    return files, [f"The {role} has no {lack}" for lack in lacks]


def takes_media(files: Files) -> bool:
    """Whether the model is multimodal, by its config or by its having a processor."""
    return is_multimodal(table_in(files, CONFIG)) or any(name in files for name in _PROCESSORS)


def _add_quantized_modules(files: Files) -> Iterator[str]:
    """With neither this list nor the weights' headers, vLLM quantizes nothing, and says nothing."""
    settings, config = quantization(files), table_in(files, CONFIG)
    is_gptq = str(settings.get("quant_method")).lower().startswith("gptq")
    if not is_gptq or settings.get(_QUANTIZED_MODULES) or HEADERS in files:
        return
    modules = list(_LINEAR)
    if is_multimodal(config):
        depth = (config | config.get("text_config", {})).get("num_hidden_layers", 0)
        names = [*_ATTENTION, *_FEED_FORWARD, "mlp.experts"]
        modules = [f"model.layers.{number}.{name}" for number in range(depth) for name in names]
    if settings.get("lm_head"):
        modules.append("lm_head")
    if own := quantization_in(config):
        own[_QUANTIZED_MODULES] = [modules]
        files[CONFIG] = as_file(config)
    else:
        files[QUANTIZE_CONFIG] = as_file(settings | {_QUANTIZED_MODULES: [modules]})
    yield (
        "*.safetensors whose headers could be read, and they say which layers GPTQ quantized. "
        "All of the decoder's linear layers were taken to be, which is GPTQ's default."
    )


def _add_processor(files: Files) -> Iterator[str]:
    config = table_in(files, CONFIG)
    if not takes_media(files):
        return
    has_tokenizer = any(name.endswith(_VOCABULARIES) for name in files)
    has_processor = _has_processor(files)
    if has_tokenizer:
        yield from _missing_companions(files)
    lacking = [_PREPROCESSOR] * (not has_processor) + ["tokenizer.json"] * (not has_tokenizer)
    if not lacking:
        return
    names, processor = " or ".join(lacking), processor_of(config)
    if processor is None:
        yield (
            f"{names}, which a multimodal model needs and which cannot be made up for "
            f"{config.get('model_type')}. Copy the model's small files, or give its hub id."
        )
        return

    if not has_tokenizer:
        _make_up_tokenizer(files, processor)
    if has_processor:
        if not processor.code:
            files.setdefault(_PROCESSOR, as_file(processor.settings))
        yield f"{names}. A made-up tokenizer stood in, with the config's special tokens."
    else:
        _make_up_processor(files, processor)
        yield (
            f"{names}. A made-up processor stood in, which assumes {processor.assumed}. "
            "If the model's own differs, so does its activation peak."
        )


def _has_processor(files: Files) -> bool:
    """Since Transformers 5, the processor's file may hold the settings of its parts."""
    parts = table_in(files, _PROCESSOR).keys() & {"image_processor", "feature_extractor"}
    return _PREPROCESSOR in files or bool(parts)


def _make_up_tokenizer(files: Files, processor: Processor) -> None:
    for name in ("added_tokens.json", "special_tokens_map.json"):  # They have the real ids.
        files.pop(name, None)
    files.update(tokenizer_files(processor.tokens, processor.placeholder, processor.tokenizer))
    if "chat_template.json" in files:  # Transformers refuses a folder that has both.
        del files["chat_template.jinja"]


def _make_up_processor(files: Files, processor: Processor) -> None:
    if processor.code:
        files[processor.code.name] = processor.code.read_bytes()
        files[_PROCESSOR] = as_file(processor.settings)
    else:
        files[_PREPROCESSOR] = as_file(processor.images)
        files.setdefault(_PROCESSOR, as_file(processor.settings))
    if processor.videos:
        files.setdefault("video_preprocessor_config.json", as_file(processor.videos))


def _missing_companions(files: Files) -> Iterator[str]:
    """Of a tokenizer that the folder has in part. The engine's own errors name none of these."""
    if "tekken.json" in files:
        return
    if "tokenizer_config.json" not in files:
        yield "tokenizer_config.json, which names the tokenizer's class and its special tokens."
    if "vocab.json" in files and not files.keys() & {"merges.txt", "tokenizer.json"}:
        yield "merges.txt or tokenizer.json, and its vocab.json needs one of them."


def _missing_template(files: Files) -> Iterator[str]:
    tables = (table_in(files, name) for name in ("tokenizer_config.json", _PROCESSOR))
    in_files = files.keys() & {"chat_template.jinja", "chat_template.json", "tekken.json"}
    if not in_files and not any(table.get("chat_template") for table in tables):
        yield "chat_template.jinja or chat_template.json, and `images` are sent as a chat."


def _missing_quantization(files: Files, method: str) -> Iterator[str]:
    """Unlike fp8, these cannot be applied to a model as it loads."""
    name = _QUANTIZED_AHEAD.get(re.split("[_-]", method.lower())[0])
    if name and not quantization(files) and not files.keys() & {name, "quant_config.json"}:
        yield (
            f"{name}, and no `quantization_config` in its {CONFIG}. The engine needs one of them "
            f"for {method}. Give the quantized model's own files, or its hub id."
        )


def _missing_code(files: Files) -> Iterator[str]:
    named = (
        reference
        for name in (CONFIG, "tokenizer_config.json", *_PROCESSORS)
        for reference in _references(table_in(files, name).get("auto_map"))
    )
    modules = {reference.partition(".")[0] + ".py" for reference in named if "--" not in reference}
    # Engines bring their own models, and ask only for the rest.
    if missing := sorted(n for n in modules - files.keys() if not n.startswith("modeling")):
        yield f"{' or '.join(missing)}, which its `auto_map` names."


def _references(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _references(item)
