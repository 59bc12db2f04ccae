"""`layers`: a model's config, cut to fewer layers."""

import json
from typing import Any

from harness.text import decode

_COUNTS = ("num_hidden_layers", "n_layer", "n_layers", "num_layers")


def with_layers(config: bytes, layers: int) -> bytes:
    """A model that has no more layers than that stays as it is."""
    document = json.loads(decode(config))
    # Multimodal models keep their decoder's shape one level down.
    for table in (document, document.get("text_config"), document.get("llm_config")):
        if isinstance(table, dict):
            _cut(table, layers)
    return json.dumps(document, indent=1).encode()


def _cut(table: dict[str, Any], layers: int) -> None:
    counts = {name: table[name] for name in _COUNTS if isinstance(table.get(name), int)}
    depth = max(counts.values(), default=0)
    if depth <= layers:
        return
    table.update(dict.fromkeys(counts, layers))
    for name, value in table.items():
        if (
            isinstance(value, list | str)
            and len(value) == depth
            and ("layer" in name or "pattern" in name)
        ):
            table[name] = value[:layers]  # One entry for each layer, such as its kind of attention.
        elif isinstance(value, list) and "layer" in name and all(type(n) is int for n in value):
            table[name] = [number for number in value if number < layers]
