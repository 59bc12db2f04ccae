"""Writes down how an engine was configured, so that `record` can save it as a matrix."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Container
from typing import Any

from .recorder import recorder

SECRET = re.compile(r"(^|_)(token|key|secret|password)$", re.IGNORECASE)
#: Variables that belong to one machine or one launch, or that an engine sets for itself.
_LOCAL_VARIABLE = re.compile(
    r"_(DP|HOST|IP|PORT|ROOT|DIR|PATH|URL|NAME|USAGE|TRACK|LOGGING|MULTIPROC|RUN_ID)(_|$)"
)


def plain_variables(prefix: str, known: Container[str]) -> dict[str, str]:
    """Those of an engine's variables that are set to a plain word or number."""
    return {
        name: value
        for name, value in sorted(os.environ.items())
        if name in known
        and name.startswith(prefix)
        and re.fullmatch(r"[\w.,-]+", value)
        and not (SECRET.search(name) or _LOCAL_VARIABLE.search(name))
    }


def note_settings(
    kind: str,
    model: str,
    params: dict[str, Any],
    resolved: dict[str, Any],
    variables: dict[str, str],
) -> None:
    """`params` are what the program chose, and `resolved` what the engine ended up with."""
    # Tests often build their model in a temporary folder.
    file = os.path.join(model, "config.json")
    text = None
    if os.path.isfile(file):
        with open(file, encoding="utf-8") as stream:
            text = stream.read()
    recorder.note(
        "arguments",
        kind=kind,
        params={"model": os.path.abspath(model) if os.path.isdir(model) else model, **params},
        defaults={name: value for name, value in resolved.items() if name not in params},
        variables=variables,
        model_config=text,
        # ModelOpt keeps its settings beside the config, and engines find them unasked.
        quantized_apart=os.path.isfile(os.path.join(model, "hf_quant_config.json")),
        python=sys.executable,
    )


def is_json(value: object) -> bool:
    if isinstance(value, dict):
        return all(isinstance(key, str) and is_json(item) for key, item in value.items())
    if isinstance(value, list):
        return all(map(is_json, value))
    return value is None or isinstance(value, (str, int, float))
