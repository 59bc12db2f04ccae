"""`layers`: a model's config, cut to fewer layers."""

import json
from typing import Any

from harness.text import decode

_COUNTS = ("num_hidden_layers", "n_layer", "n_layers", "num_layers")
#: Each has an entry for each layer, which is its kind.
_LISTS = ("layer_types", "layers_block_type", "mlp_layer_types", "hybrid_override_pattern")
#: Each is the number of the first layer of a kind.
_FIRSTS = {
    "attn_layer_offset": "attention",
    "expert_layer_offset": "MoE",
    "first_k_dense_replace": "MoE",
}
#: Each counts the layers in a period that ends with full attention.
_PERIODS = ("full_attention_interval", "sliding_window_pattern")
_LETTERS = {"M": "Mamba", "*": "attention", "E": "MoE", "-": "MLP"}


def with_layers(config: bytes, layers: int) -> bytes:
    """A model that has no more layers than that stays as it is."""
    document = json.loads(decode(config))
    for table in _decoders(document):
        _cut(table, layers)
    return json.dumps(document, indent=1).encode()


def lost_kinds(config: bytes, layers: int) -> str | None:
    """A note if the cut leaves out a whole kind of layer, as it easily does of a hybrid model."""
    lost = {
        kind: first
        for table in _decoders(json.loads(decode(config)))
        for kind, first in _first_of_each_kind(table).items()
        if layers <= first < _depth(table)
    }
    if not lost:
        return None
    return (
        f"`layers: {layers}` leaves the model no {' or '.join(sorted(lost))} layer. "
        f"It takes {max(lost.values()) + 1} layers to keep one of each kind."
    )


def _decoders(document: dict[str, Any]) -> list[dict[str, Any]]:
    """Multimodal models keep their decoder's shape one level down."""
    tables = (document, document.get("text_config"), document.get("llm_config"))
    return [table for table in tables if isinstance(table, dict)]


def _depth(table: dict[str, Any]) -> int:
    return max((table[name] for name in _COUNTS if isinstance(table.get(name), int)), default=0)


def _first_of_each_kind(table: dict[str, Any]) -> dict[str, int]:
    numbers = {name: value for name, value in table.items() if type(value) is int}
    firsts = {kind: numbers[name] for name, kind in _FIRSTS.items() if name in numbers}
    if period := next(filter(None, map(numbers.get, _PERIODS)), None):
        firsts["full_attention"] = period - 1
    for listed in map(table.get, _LISTS):
        if isinstance(listed, list | str):
            kinds = [_LETTERS.get(kind, kind) for kind in map(str, listed)]
            firsts |= {kind: kinds.index(kind) for kind in set(kinds)}
    return firsts


def _cut(table: dict[str, Any], layers: int) -> None:
    depth = _depth(table)
    if depth <= layers:
        return
    table.update({name: layers for name in _COUNTS if isinstance(table.get(name), int)})
    for name, value in table.items():
        if (
            isinstance(value, list | str)
            and len(value) == depth
            and ("layer" in name or "pattern" in name)
        ):
            table[name] = value[:layers]  # One entry for each layer, such as its kind of attention.
        elif isinstance(value, list) and "layer" in name and all(type(n) is int for n in value):
            table[name] = [number for number in value if number < layers]
