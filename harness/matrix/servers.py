"""Mistakes in how a matrix starts a server and loads it."""

from __future__ import annotations

import ipaddress
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from harness.matrix.kinds import kinds_where, workload_kinds

if TYPE_CHECKING:
    from harness.matrix.spec import WorkloadSpec

#: What shapes the load that the harness sends. A `load` command replaces that.
TRAFFIC = (
    "num_prompts",
    "prompt_len",
    "prompt_logprobs",
    "output_len",
    "top_p",
    "temperature",
    "concurrency",
    "sleep",
)
#: The harness decides where an engine's server listens, and how it is reached.
ADDRESS_ARGUMENTS = ("host", "port", "uds", "api_key", "ssl_keyfile", "ssl_certfile")
_EXAMPLE = '"http://127.0.0.1:{port}/health"'


def misfit(spec: WorkloadSpec) -> tuple[str, str] | None:
    """A key that makes no sense beside the others, and why."""
    if spec.kind == "command":
        if (spec.load or spec.mode == "server") and not spec.ready:
            problem = f"a server needs `ready`, the URL to wait for, such as {_EXAMPLE}"
            return "load" if spec.load else "mode", problem
        if spec.ready and spec.mode == "offline":
            return "mode", "`ready` makes the command a server; remove it, or `mode: offline`"
        return None
    if (spec.mode == "server" or spec.load) and not workload_kinds()[spec.kind].serves:
        others = kinds_where(lambda kind: kind.serves)
        return "load" if spec.load else "mode", f"{spec.kind} has no server; use {others}"
    if spec.ready:
        return "ready", "ready is only for `kind: command`; for an engine, write `mode: server`"
    if spec.load and spec.mode != "server":
        return "load", "load needs a server to send to; add `mode: server`"
    return None


def check_url(url: str) -> None:
    """Raises `ValueError` unless a server that we start could be what answers there."""
    try:
        parts = urlsplit(url)
        well_formed = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        well_formed = False
    if not well_formed or "@" in parts.netloc or not url.isascii() or len(url.split()) != 1:
        raise ValueError(f"it is not a plain HTTP URL, such as {_EXAMPLE}")
    if not _is_loopback(str(parts.hostname)):
        raise ValueError(
            f"the server runs beside the load, so write 127.0.0.1 for {parts.hostname}"
        )


def _is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    return address.is_loopback or address.is_unspecified
