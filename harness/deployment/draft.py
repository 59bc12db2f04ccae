"""Writes a deployment as a matrix that compares cards."""

import os
import re
import textwrap
from pathlib import Path
from typing import Any

import yaml

from harness.deployment.model import Deployment, Omission
from harness.emulator.spec import MAX_GPUS
from harness.errors import BadInput
from harness.gpus.profiles import shipped_profiles

_CARDS = ("L4", "L40S", "H100", "H200")
#: The parameters that name a model, or whose table does under `model`.
_MODELS = ("model", "engine_args.speculative_config", "engine_args.speculative_draft_model_path")
_LEAD = (
    "Each case starts the server on one emulated box, with dummy weights. What is not set here "
    "keeps the server's default for that card."
)


def likely_boxes(deployment: Deployment) -> list[str]:
    """A model that is split four ways is seldom served on the smallest card."""
    count = deployment.gpus
    if count > MAX_GPUS:
        raise BadInput(f"--from: it takes {count} GPUs, and an emulated box has {MAX_GPUS} at most")
    return [f"{count}x{card}" for card in (_CARDS[:-1] if count < 4 else _CARDS[1:])]


def remarks(deployment: Deployment) -> list[str]:
    """What was left out, and what to look at."""
    omitted = (why for why in Omission if why in deployment.omitted)
    lines = [f"{why.value}: {', '.join(deployment.omitted[why])}." for why in omitted]
    return [re.sub(r"[^ -~]", "?", line) for line in (*lines, *deployment.cautions)]


def matrix_text(deployment: Deployment, folder: Path) -> str:
    """For a file in `folder`, from which a model's path then starts."""
    params = _with_paths_from(folder, deployment.params)
    workload: dict[str, object] = {
        "kind": deployment.kind,
        "mode": "server",
        "requires": [deployment.requirement],
    }
    if deployment.env:
        workload["env"] = {
            name: re.sub(r"[{}]", r"\g<0>\g<0>", value) for name, value in deployment.env.items()
        }
    sections = [
        "".join(map(_comment, (_LEAD, *remarks(deployment)))),
        _dump({"workload": workload}),
        _dump({"params": params}),
        _comment(f"The cards are {', '.join(shipped_profiles())}.")
        + _dump({"matrix": {"box": likely_boxes(deployment)}}),
        "timeout: 1h  # for each case, since a first start compiles\n",
    ]
    return "\n".join(sections)


def _with_paths_from(folder: Path, params: dict[str, Any]) -> dict[str, Any]:
    def moved(value: Any) -> Any:
        if isinstance(value, dict):
            return _with_paths_from(folder, value)
        if not isinstance(value, str) or os.path.isabs(value) or not os.path.isdir(value):
            return value
        return os.path.join(".", os.path.relpath(os.path.realpath(value), folder.resolve()))

    return {name: moved(value) if name in _MODELS else value for name, value in params.items()}


def _comment(text: str) -> str:
    return "".join(f"# {line}\n" for line in textwrap.wrap(text, 98, break_on_hyphens=False))


class _MatrixDumper(yaml.SafeDumper):
    """Lists stay on one line."""


_MatrixDumper.add_representer(
    list, lambda dumper, items: dumper.represent_sequence("tag:yaml.org,2002:seq", items, True)
)


def _dump(section: dict[str, object]) -> str:
    return yaml.dump(section, Dumper=_MatrixDumper, sort_keys=False, allow_unicode=True, width=100)
