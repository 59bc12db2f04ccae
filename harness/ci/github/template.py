"""`--step-template`: the user's own container, variables and set-up for the jobs."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness.ci.template import template_parts
from harness.errors import BadInput

#: The rest of a job is ours: with `needs` or `continue-on-error`, a lost shard could pass.
_TYPES: dict[str, type | tuple[type, ...]] = {
    "steps": list,
    "checkout": dict,
    "container": (dict, str),
    "services": dict,
    "env": dict,
    "timeout-minutes": int,
    "if": str,
}


@dataclass(frozen=True)
class JobTemplate:
    #: The job's own.
    keys: dict[str, Any] = field(default_factory=dict)
    #: They come before the step that runs the harness.
    steps: list[Any] = field(default_factory=list)
    #: More inputs for actions/checkout.
    checkout: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def load(cls, path: Path | None, on_gpu: bool) -> "JobTemplate":
        if path is None:
            return cls()
        parts = template_parts(path, "one job's keys, such as steps, container and env")
        shared, cpu, gpu = parts.values()
        for where, part in parts.items():
            _check(part, where, may_skip=part is gpu)
        own = gpu if on_gpu else cpu
        keys = shared | own
        for name in shared.keys() & own.keys():
            if isinstance(shared[name], dict) and isinstance(own[name], dict):
                keys[name] = shared[name] | own[name]
        keys.pop("steps", None)
        return cls(keys, shared.get("steps", []) + own.get("steps", []), keys.pop("checkout", {}))


def _check(part: dict[str, Any], where: str, may_skip: bool) -> None:
    for name, value in part.items():
        if name not in _TYPES:
            raise BadInput(f"{where} cannot set `{name}`. For GitHub it takes {', '.join(_TYPES)}.")
        if not isinstance(value, _TYPES[name]):
            raise BadInput(f"{where}: `{name}` cannot be {value!r}; write it as in a workflow")
    if "if" in part and not may_skip:
        raise BadInput(
            f"{where}: GitHub counts a skipped gate as passed, so `if` may only be under gpu"
        )
