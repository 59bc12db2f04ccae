"""Runs SGLang's HTTP server on loopback, with a case's arguments."""

from __future__ import annotations

import json
import os
import sys
from typing import Any

from .sglang_setup import server_arguments


def main(order: dict[str, Any], model: str, port: str) -> None:
    from sglang.launch_server import run_server
    from sglang.srt.utils import kill_process_tree

    arguments = server_arguments(order["arguments"], model, port)
    try:
        run_server(arguments)
    finally:
        kill_process_tree(os.getpid(), include_parent=False)


if __name__ == "__main__":
    main(json.loads(sys.argv[1]), *sys.argv[2:])
