"""Runs `vllm serve` on loopback, with a case's arguments."""

from __future__ import annotations

import dataclasses
import json
import sys
from collections.abc import Iterator
from typing import Any

from .vllm_setup import engine_arguments

#: By default some releases kill their workers in mid-teardown, which leaves the record unfinished.
_SHUTDOWN_SECONDS = 25


def main(order: dict[str, Any], model: str, cache: str, port: str) -> None:
    from vllm import AsyncEngineArgs
    from vllm.entrypoints.cli.main import main as command_line

    arguments = engine_arguments(order, model, cache, for_text=True)
    model = arguments.pop("model")
    defaults = {field.name: field.default for field in dataclasses.fields(AsyncEngineArgs)}
    if "shutdown_timeout" in defaults:
        arguments.setdefault("shutdown_timeout", _SHUTDOWN_SECONDS)
    address = ["--host", "127.0.0.1", "--port", port]
    sys.argv = ["vllm", "serve", model, *address, *_flags(arguments, defaults)]
    print("Starting", *sys.argv, flush=True)
    command_line()


def _flags(arguments: dict[str, Any], defaults: dict[str, Any]) -> Iterator[str]:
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
