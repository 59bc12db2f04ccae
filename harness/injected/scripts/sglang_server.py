"""Runs SGLang's HTTP server on loopback, with a case's arguments."""

from __future__ import annotations

import json
import os
import sys
from typing import Any

from vram_probe.wrapping import around

from .sglang_setup import require_room, server_arguments
from .traffic import Traffic


def main(order: dict[str, Any], port: str, *paths: str) -> None:
    from sglang.launch_server import run_server
    from sglang.srt.entrypoints.engine import Engine
    from sglang.srt.utils import kill_process_tree

    def launch(call: Any, *args: Any, **kwargs: Any) -> Any:
        started = call(*args, **kwargs)
        if hasattr(started[0], "context_len"):  # Several tokenizers have a router in their place.
            require_room(started[0], Traffic(**order["requests"]))
        return started

    if order["requests"]:
        around(Engine, "_launch_subprocesses", launch)
    arguments = server_arguments(order["arguments"], port, paths)
    try:
        run_server(arguments)
    finally:
        kill_process_tree(os.getpid(), include_parent=False)


if __name__ == "__main__":
    main(json.loads(sys.argv[1]), *sys.argv[2:])
