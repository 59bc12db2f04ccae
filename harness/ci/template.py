"""Reads `--step-template`: keys for every job, with those under `cpu` and `gpu` for only some."""

import re
from pathlib import Path
from typing import Any

import yaml

from harness.bounded_yaml import load_yaml
from harness.errors import BadInput
from harness.text import read_text


class _Loader(yaml.SafeLoader):
    """Leaves `1.10`, `010` and `no` as they were typed."""

    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012


for _tag, _pattern in {
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": "0|-?[1-9][0-9]*",
    "null": "~|null|",
    "merge": "<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"(?:{_pattern})$"), None)


def template_parts(path: Path, expected: str) -> dict[str, dict[str, Any]]:
    """The shared keys, those for CPU jobs and those for GPU jobs, each by its place in the file."""

    def keys(document: object, where: str) -> dict[str, Any]:
        if not isinstance(document, dict | None):
            raise BadInput(f"{where} must be {expected}")
        return dict(document or {})

    try:
        shared = keys(load_yaml(read_text(path), _Loader), str(path))
    except yaml.YAMLError as error:
        raise BadInput(f"{path} is not YAML: {error}") from error
    parts = {f"{path}: {kind}": shared.pop(kind, None) for kind in ("cpu", "gpu")}
    return {str(path): shared} | {where: keys(part, where) for where, part in parts.items()}
