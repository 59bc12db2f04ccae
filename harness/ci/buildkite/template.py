"""`--step-template`: the user's own plugins, conditions and set-up, kept in every step."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness.ci.template import template_parts
from harness.errors import BadInput

Step = dict[str, Any]

_OURS = ("key", "id", "identifier", "label", "name", "parallelism", "matrix", "steps", "group")
_CONDITIONS = ("if", "if_changed", "branches", "skip")
#: The template's come first, and then ours.
_JOINED = ("commands", "depends_on", "artifact_paths")
_DOCKER_NEEDS = ("mount-buildkite-agent", "propagate-environment")


@dataclass(frozen=True)
class Template:
    cpu: Step = field(default_factory=dict)
    gpu: Step = field(default_factory=dict)

    @classmethod
    def load(cls, path: Path | None) -> "Template":
        if path is None:
            return cls()
        parts = template_parts(path, "one step's keys, such as plugins, env and if")
        for where, part in list(parts.items())[1:]:
            if conditions := [name for name in _CONDITIONS if name in part]:
                raise BadInput(
                    f"{where}: `{conditions[0]}` here would leave the gate without some of "
                    "its shards. Put it at the top, and make two stages with --on and --key."
                )
        shared, cpu, gpu = (_read(part, where) for where, part in parts.items())
        return cls(_overlay(shared, cpu), _overlay(shared, gpu))

    def cautions(self, store: Path | None) -> list[str]:
        """What the Docker plugin leaves out by default, and the steps need."""
        found = []
        for kind, step in (("cpu", self.cpu), ("gpu", self.gpu)):
            for docker in _docker_settings(step):
                lacking = [f"{name}: true" for name in _DOCKER_NEEDS if not docker.get(name)]
                if "shm-size" not in docker and docker.get("ipc") != "host":
                    lacking.append("shm-size: 4gb")
                if kind == "cpu" and store and not _is_mounted(store, docker.get("volumes")):
                    lacking.append(f"volumes: [{store}:{store}]")
                if lacking:
                    found.append(f"On {kind} agents, the Docker plugin needs {', '.join(lacking)}.")
        return found

    def apply(self, step: Step, on_gpu: bool) -> Step:
        theirs = self.gpu if on_gpu else self.cpu
        merged = step | _overlay(theirs, step)
        # A queue that was worked out stays. For anything else, the user knows better.
        for name in theirs.keys() - {*_JOINED, "agents"}:
            merged[name] = _overlay(step, theirs)[name]
        return merged


def _read(step: Step, where: str) -> Step:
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


def _docker_settings(step: Step) -> list[Step]:
    plugins = (each for each in _plugins(step.get("plugins")) if isinstance(each, dict))
    return [
        settings
        for plugin in plugins
        for name, settings in plugin.items()
        if str(name).partition("#")[0] == "docker" and isinstance(settings, dict)
    ]


def _is_mounted(folder: Path, volumes: object) -> bool:
    """Each volume is `SOURCE:TARGET`."""
    listed = volumes if isinstance(volumes, list) else []
    return any(folder.is_relative_to(at) for each in listed for at in str(each).split(":")[1:2])
