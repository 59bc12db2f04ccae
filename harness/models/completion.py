"""Makes up for what a model's folder lacks, where that can be done truthfully, and says so."""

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
from harness.models.processors import processor_of
from harness.models.shape import is_multimodal
from harness.models.tokenizer import tokenizer_files

_VOCABULARIES = ("tokenizer.json", "tekken.json", "vocab.json", "vocab.txt", ".model", ".tiktoken")
_PROCESSORS = ("preprocessor_config.json", "processor_config.json")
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


def complete(files: Files, role: str = "model", code: bool = False) -> tuple[Files, list[str]]:
    """The files with what could be made up, and a note on each thing that is lacking."""
    files = dict(files)
    lacks = [*_add_quantized_modules(files), *_add_processor(files)]
    if code:  # The engine may run the model's own Python.
        lacks += _missing_code(files)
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
    has_processor = any(name in files for name in _PROCESSORS)
    lacking = [_PROCESSORS[0]] * (not has_processor) + ["tokenizer.json"] * (not has_tokenizer)
    if not lacking:
        return
    names, processor = " or ".join(lacking), processor_of(config)
    if processor is None:
        yield (
            f"{names}, which a multimodal model needs and which cannot be made up for "
            f"{config.get('model_type')}. Copy the model's small files, or give its hub id."
        )
        return

    made = {}
    if not has_tokenizer:
        for name in ("added_tokens.json", "special_tokens_map.json"):  # They have the real ids.
            files.pop(name, None)
        made = tokenizer_files(processor.tokens, processor.placeholder, processor.tokenizer)
        if "chat_template.json" in files:
            del made["chat_template.jinja"]
    if not has_processor:
        if processor.code:
            made[processor.code.name] = processor.code.read_bytes()
        else:
            made["preprocessor_config.json"] = as_file(processor.images)
        if processor.videos:
            made["video_preprocessor_config.json"] = as_file(processor.videos)
    files.update(made)
    if "processor_config.json" not in files and not (has_processor and processor.code):
        files["processor_config.json"] = as_file(processor.settings)
    if has_processor:
        yield f"{names}. A made-up tokenizer stood in, with the config's special tokens."
    else:
        yield (
            f"{names}. A made-up processor stood in, which assumes {processor.assumed}. "
            "If the model's own differs, so does its activation peak."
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
