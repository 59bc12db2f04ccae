"""Puts any server under load: `scripts/serving.py` becomes its parent."""

import json
from collections.abc import Sequence
from dataclasses import replace

from harness.matrix import Case
from harness.matrix.workload import FREE_PORT
from harness.workloads.launch import Attachment, Port, Process, Value
from harness.workloads.traffic import traffic


def under_load(
    server: Process,
    python: str,
    ready: Value,
    load: Sequence[Value],
    rounds: int,
    ranks: int | None = None,
) -> Process:
    """With `ranks`, the server is started once for each."""
    order = {
        "server_words": len(server.argv),
        "rounds": rounds,
        "ranks": ranks,
        "rehearsal": not server.probed,
    }
    log = Attachment(f"logs/{server.name}.log")
    argv: list[Value] = [python, "-m", "vram_scripts.serving", json.dumps(order), log, ready]
    programs = tuple(str(words[0]) for words in (server.argv, load) if words)
    return replace(server, argv=[*argv, *server.argv, *load], programs=programs)


def completions(
    case: Case,
    python: str,
    port: str,
    key_variable: str,
    afterwards: Sequence[str] = (),
    server_info: str | None = None,
    admin_key: str | None = None,
) -> list[Value]:
    """The load that sends the case's requests to OpenAI's API, and then posts to `afterwards`.

    `server_info` is where the server gives the size of a prefill chunk for the prompts to fill.
    `admin_key` is for the posts.
    """
    order = {
        "requests": traffic(case),
        "key_variable": key_variable,
        "afterwards": afterwards,
        "server_info": server_info,
        "admin_key": admin_key,
    }
    return [python, "-m", "vram_scripts.completions", json.dumps(order), local_url(port)]


def local_url(port: str, path: str = "") -> Port:
    return Port(port, f"http://127.0.0.1:{FREE_PORT}{path}")
