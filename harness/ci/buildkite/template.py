"""`--step-template`: the user's own plugins, conditions and set-up, kept in every step."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from harness.bounded_yaml import load_yaml
from harness.errors import BadInput
from harness.text import read_text

Step = dict[str, Any]

_OURS = ("key", "id", "identifier", "label", "name", "parallelism", "matrix", "steps", "group")
_CONDITIONS = ("if", "if_changed", "branches", "skip")
#: The template's come first, and then ours.
_JOINED = ("commands", "depends_on", "artifact_paths")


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


@dataclass(frozen=True)
class Template:
    cpu: Step = field(default_factory=dict)
    gpu: Step = field(default_factory=dict)

    @classmethod
    def load(cls, path: Path | None) -> "Template":
        if path is None:
            return cls()
        try:
            document = load_yaml(read_text(path), _Loader)
        except yaml.YAMLError as error:
            raise BadInput(f"{path} is not YAML: {error}") from error
        shared = _read(document, str(path))
        parts = {kind: _read(shared.pop(kind, None), f"{path}: {kind}") for kind in ("cpu", "gpu")}
        for kind, part in parts.items():
            if conditions := [name for name in _CONDITIONS if name in part]:
                raise BadInput(
                    f"{path}: `{conditions[0]}` under {kind} would leave the gate without some of "
                    "its shards. Put it at the top, and make two stages with --on and --key."
                )
        return cls(*(_overlay(shared, part) for part in parts.values()))

    def apply(self, step: Step, on_gpu: bool) -> Step:
        theirs = self.gpu if on_gpu else self.cpu
        merged = step | _overlay(theirs, step)
        # A queue that was worked out stays. For anything else, the user knows better.
        for name in theirs.keys() - {*_JOINED, "agents"}:
            merged[name] = _overlay(step, theirs)[name]
        return merged


def _read(document: object, where: str) -> Step:
    if not isinstance(document, dict | None):
        raise BadInput(f"{where} must be one step's keys, such as plugins, env and if")
    step = dict(document or {})
    if taken := [name for name in _OURS if name in step]:
        raise BadInput(f"{where} cannot set `{taken[0]}`, which differs by step; remove it")
    if "command" in step:
        step["commands"] = step.pop("command")
    for name in _JOINED:
        if name in step and not isinstance(step[name], list):
            step[name] = [] if step[name] is None else [step[name]]
    if isinstance(step.get("agents"), list):
        step["agents"] = dict(str(rule).partition("=")[::2] for rule in step["agents"])
    return step


def _overlay(under: Step, over: Step) -> Step:
    merged = under | over
    for name in under.keys() & over.keys():
        if name in _JOINED:
            merged[name] = under[name] + over[name]
        elif name == "plugins":
            merged[name] = _plugins(under[name]) + _plugins(over[name])
        elif isinstance(under[name], dict) and isinstance(over[name], dict):
            merged[name] = under[name] | over[name]
    return merged


def _plugins(given: Any) -> list[Any]:
    if isinstance(given, dict):
        return [{name: settings} for name, settings in given.items()]
    return given if isinstance(given, list) else [given]
