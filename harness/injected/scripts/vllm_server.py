"""Runs `vllm serve` on loopback, with a case's arguments."""

from __future__ import annotations

import dataclasses
import json
import sys
from collections.abc import Iterator
from typing import Any

from .vllm_setup import engine_arguments


def main(order: dict[str, Any], model: str, cache: str, port: str) -> None:
    from vllm.entrypoints.cli.main import main as command_line

    arguments = engine_arguments(order, model, cache, for_text=True)
    model = arguments.pop("model")
    sys.argv = ["vllm", "serve", model, "--host", "127.0.0.1", "--port", port, *_flags(arguments)]
    print("Starting", *sys.argv, flush=True)
    command_line()


def _flags(arguments: dict[str, Any]) -> Iterator[str]:
    from vllm import AsyncEngineArgs

    defaults = {field.name: field.default for field in dataclasses.fields(AsyncEngineArgs)}
    for name, value in arguments.items():
        flag = name.replace("_", "-")
        if value is False:
            if defaults.get(name) is not False:  # Some that are off already have no --no- form.
                yield f"--no-{flag}"
            continue
        yield f"--{flag}"
        for item in [] if value is True else value if isinstance(value, list) else [value]:
            yield item if isinstance(item, str) else json.dumps(item)


if __name__ == "__main__":
    main(json.loads(sys.argv[1]), *sys.argv[2:])
