"""The few facts of a `config.json` that decide how a model can be split over GPUs."""

import json
from dataclasses import dataclass
from pathlib import Path

from harness.errors import BadInput
from harness.text import read_text
from harness.units import MiB

_HEADS = ("num_attention_heads", "n_head", "n_heads")
_LAYERS = ("num_hidden_layers", "n_layer", "n_layers")
_POSITIVE = (*_HEADS, "num_key_value_heads", *_LAYERS, "hidden_size", "vocab_size")
#: Some families write 0 or -1 here for "none".
_WHOLE = ("head_dim", "intermediate_size", "num_experts", "num_local_experts", "n_routed_experts")
#: Keys that only a model with an encoder for images or sound has.
_ENCODERS = (
    "vision_config",
    "audio_config",
    "thinker_config",
    "visual",
    "img_processor",
    "vit_config",
    "visual_tokenizer_config",
    "num_mel_bins",
)


@dataclass(frozen=True)
class Shape:
    """None where the config does not say, or uses a name that we do not know."""

    heads: int | None
    kv_heads: int | None
    layers: int | None
    has_experts: bool


def read_shape(folder: Path) -> Shape:
    path = folder / "config.json"
    try:
        config = json.loads(read_text(path, limit=16 * MiB))
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{path} is not valid JSON: {error}") from error
    if not isinstance(config, dict):
        raise BadInput(f"{path} is not a model's config: it holds no JSON object")
    # Multimodal models keep their decoder's shape one level down.
    if isinstance(config.get("text_config"), dict):
        config |= config["text_config"]
    _check_counts(config, path)

    def count(*names: str) -> int | None:
        values = (config.get(name) for name in names)
        return next((value for value in values if isinstance(value, int) and value > 0), None)

    heads = count(*_HEADS)
    return Shape(
        heads=heads,
        kv_heads=count("num_key_value_heads") or heads,
        layers=count(*_LAYERS),
        has_experts=_has_experts(config),
    )


def is_multimodal(config: dict[str, object]) -> bool:
    """Whether the model takes images or sound."""
    return any(config.get(name) is not None for name in _ENCODERS)


def _check_counts(config: dict[str, object], path: Path) -> None:
    """Engines do not convert "8" or 8.0. They fail on it, minutes later and far from the cause."""
    attention_free = "mamba" in str(config.get("model_type"))
    for name in (*_POSITIVE, *_WHOLE):
        value = config.get(name)
        if value is None or isinstance(value, (list, dict)):  # Left out, or given by layer.
            continue
        if type(value) is not int:
            problem = "a whole number, with no quotes and no decimal point"
        elif name in _POSITIVE and value < (0 if attention_free and "head" in name else 1):
            problem = "at least 1"
        else:
            continue
        raise BadInput(f"{path}: {name} is {json.dumps(value)[:40]}, but must be {problem}")


def _has_experts(config: dict[str, object]) -> bool:
    # Each family has its own name for the count, and some nest it.
    return any(
        _has_experts(value) if isinstance(value, dict) else "expert" in key and bool(value)
        for key, value in config.items()
    )
