"""The JSON Schema for editors. `python -m harness.matrix.schema` rewrites `schema.json`."""

import json
from pathlib import Path
from typing import Any

from harness.matrix import values
from harness.matrix.parameters import PARAMETERS, Parameter
from harness.matrix.sizes import graph_sizes
from harness.matrix.spec import IGNORED_KEYS, MatrixSpec
from harness.models import shipped_models

SCHEMA_PATH = Path(__file__).with_name("schema.json")

# Text is allowed throughout: to some YAML readers 1e3, 90% and yes are all strings.
_TYPES: dict[Any, dict[str, Any]] = {
    values.whole: {"type": ["integer", "string", "null"], "minimum": 1},
    values.count: {"type": ["integer", "string", "null"], "minimum": 0},
    values.sleep_level: {"type": ["integer", "string", "null"], "minimum": 0, "maximum": 2},
    values.non_negative: {"type": ["number", "string", "null"], "minimum": 0},
    values.size: {"type": ["number", "string", "null"], "minimum": 0},
    values.fraction: {"type": ["number", "string", "null"], "exclusiveMinimum": 0, "maximum": 1},
    values.flag: {"type": ["boolean", "integer", "string", "null"]},
    graph_sizes: {"type": ["array", "integer", "string", "null"]},
}


def build_schema() -> dict[str, Any]:
    schema = MatrixSpec.model_json_schema()
    for section in (schema, *schema["$defs"].values()):
        for name, entry in section["properties"].items():
            entry.pop("title", None)
            if name not in section.get("required", ()):
                _allow_empty(entry)

    single = {name: _parameter(name, parameter) for name, parameter in PARAMETERS.items()}
    schema["$defs"] |= {
        "Parameters": {"properties": single},
        "Axes": {"properties": {name: _one_or_list(name) for name in single}},
    }
    parameters, axes = {"$ref": "#/$defs/Parameters"}, {"$ref": "#/$defs/Axes"}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **schema,
        "title": "vram-harness matrix",
        "patternProperties": {IGNORED_KEYS: {}},
        # A command's parameters are the user's own.
        "if": {"properties": {"workload": {"properties": {"kind": {"const": "command"}}}}},
        "else": {
            "properties": {
                "params": parameters,
                "matrix": axes,
                "include": {"items": parameters},
                "exclude": {"items": axes},
                "expect": {"items": {"properties": {"when": axes}}},
            }
        },
    }


def _parameter(name: str, parameter: Parameter) -> dict[str, Any]:
    entry = {"description": parameter.description}
    examples = {"examples": shipped_models()} if name == "model" else {}
    return entry | _TYPES.get(parameter.read, {"type": ["string", "null"]}) | examples


def _one_or_list(name: str) -> dict[str, Any]:
    one = {"$ref": f"#/$defs/Parameters/properties/{name}"}
    return {"anyOf": [one, {"type": "array", "items": one}]}


def _allow_empty(entry: dict[str, Any]) -> None:
    if "anyOf" not in entry:
        types = entry["type"]
        entry["type"] = [types, "null"] if isinstance(types, str) else [*types, "null"]
    elif {"type": "null"} not in entry["anyOf"]:
        entry["anyOf"].append({"type": "null"})


if __name__ == "__main__":
    SCHEMA_PATH.write_text(json.dumps(build_schema(), indent=2) + "\n")
