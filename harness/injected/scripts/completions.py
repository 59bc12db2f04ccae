"""One round of load for any server with OpenAI's completions API.

python -m vram_scripts.completions ORDER URL
"""

from __future__ import annotations

import functools
import json
import os
import resource
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from typing import Any

from . import loopback
from .markers import ROUND_NUMBER_VARIABLE
from .traffic import Traffic


class Refused(Exception):
    """The server did not do what it was asked."""


class Client:
    def __init__(self, url: str, key: str | None) -> None:
        self._url = url
        self._headers = {"Authorization": f"Bearer {key}"} if key else {}

    def ask(self, path: str, body: object = None) -> Any:
        method = "GET" if body is None else "POST"
        try:
            status, answer = loopback.request(method, self._url + path, body, self._headers)
        except loopback.NO_ANSWER as error:
            raise Refused(f"{method} {path} got no answer: {error}") from None
        if status != 200:
            words = " ".join(answer.decode(errors="replace").split())
            raise Refused(f"{method} {path} was answered with {status}: {words}")
        return json.loads(answer or "null")

    def complete(self, body: dict[str, Any]) -> None:
        path = "/v1/chat/completions" if "messages" in body else "/v1/completions"
        made = self.ask(path, body)["usage"]["completion_tokens"]
        if made != body["max_tokens"]:
            raise Refused(f"a request got {made} of the {body['max_tokens']} tokens it asked for")

    def pooling_path(self) -> str | None:
        """Where a model that generates nothing takes its input. Each engine says so its own way."""
        routes = self._find("/openapi.json").get("paths", {})
        if "/pooling" in routes and "/v1/completions" not in routes:
            return "/pooling"
        if "/model_info" in routes and self._find("/model_info").get("is_generation") is False:
            return "/v1/embeddings"
        return None

    def _find(self, path: str) -> Any:
        try:
            return self.ask(path) or {}
        except Refused:
            return {}


def main(order: dict[str, Any], url: str) -> None:
    client = Client(url, os.environ.get(order["key_variable"]))
    traffic = Traffic(**order["requests"], seed=int(os.environ[ROUND_NUMBER_VARIABLE]))
    model = client.ask("/v1/models")["data"][0]
    prompt_len, output_len = traffic.lengths(model["max_model_len"])
    if order["server_info"]:
        traffic.fill_chunk(client.ask(order["server_info"]))
    shared = {"model": model["id"], "max_tokens": output_len, "ignore_eos": True}
    shared |= traffic.sampling
    send: Callable[[dict[str, Any]], object] = client.complete
    if traffic.images:
        bodies = [{"messages": chat, **shared} for chat in traffic.conversations(prompt_len)]
    elif pooling := client.pooling_path():
        send = functools.partial(client.ask, pooling)
        bodies = [{"model": model["id"], "input": ids} for ids in traffic.prompts(prompt_len)]
    else:
        bodies = [{"prompt": ids, **shared} for ids in traffic.prompts(prompt_len)]

    _allow_many_sockets()
    threads = ThreadPoolExecutor(traffic.concurrency)
    for done in as_completed([threads.submit(send, body) for body in bodies]):
        done.result()
    admin = Client(url, order["admin_key"]) if order["admin_key"] else client
    for path in order["afterwards"]:
        admin.ask(path, {})


def _allow_many_sockets() -> None:
    with suppress(OSError, ValueError):
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


if __name__ == "__main__":
    try:
        main(json.loads(sys.argv[1]), sys.argv[2])
    except (Refused, ValueError) as error:
        print(error, flush=True)
        os._exit(1)  # The other requests may never be answered.
