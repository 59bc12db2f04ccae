"""The few facts of a `config.json` that decide how a model can be split over GPUs."""

import json
from dataclasses import dataclass
from pathlib import Path

from harness.errors import BadInput
from harness.text import read_text
from harness.units import MiB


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

    def count(*names: str) -> int | None:
        values = (config.get(name) for name in names)
        return next((value for value in values if isinstance(value, int) and value > 0), None)

    heads = count("num_attention_heads", "n_head", "n_heads")
    return Shape(
        heads=heads,
        kv_heads=count("num_key_value_heads") or heads,
        layers=count("num_hidden_layers", "n_layer", "n_layers"),
        has_experts=_has_experts(config),
    )


def _has_experts(config: dict[str, object]) -> bool:
    # Each family has its own name for the count, and some nest it.
    return any(
        _has_experts(value) if isinstance(value, dict) else "expert" in key and bool(value)
        for key, value in config.items()
    )
