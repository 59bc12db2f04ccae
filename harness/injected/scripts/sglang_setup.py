"""Makes SGLang's `ServerArgs` of a case's arguments, with the installed release's own parser."""

from __future__ import annotations

import argparse
import difflib
import inspect
import json
import shlex
from collections.abc import Sequence
from typing import Any, NoReturn

from .traffic import Traffic

#: How far the longest prompt that SGLang takes lies below the longest request.
_PROMPT_MARGIN = 5


class SglangKVCacheTooSmall(Exception):
    pass


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(f"SGLang refuses its arguments: {message}")


def server_arguments(arguments: dict[str, Any], port: str, paths: Sequence[str]) -> Any:
    """`paths` are more arguments, with names and values in turn."""
    from sglang.srt.server_args import ServerArgs

    parser = _Parser(allow_abbrev=False)
    ServerArgs.add_cli_args(parser)
    flags = {flag: action for action in parser._actions for flag in action.option_strings}
    # Offline too, since SGLang derives its other ports from this one.
    words = ["--host", "127.0.0.1", "--port", port]
    fields = {}
    for name, value in {**arguments, **dict(zip(paths[::2], paths[1::2]))}.items():  # noqa: B905
        flag = f"--{name.replace('_', '-')}"
        action = flags.get(flag)
        if action and action.nargs != 0:
            several = isinstance(value, list) and action.nargs not in (None, "?")
            words += [flag, *map(_word, value if several else [value])]
        elif action and not isinstance(value, bool):
            raise ValueError(f"engine_args.{name} is a switch, so it is true or false")
        elif action and (value or f"--no-{flag[2:]}" in flags):
            words.append(flag if value else f"--no-{flag[2:]}")
        elif name in inspect.signature(ServerArgs).parameters:
            fields[name] = value  # No flag gives it this value.
        elif not action:
            raise ValueError(_unknown(name, list(flags)))
    print("Starting sglang serve", shlex.join(words), flush=True)
    parsed = parser.parse_args(words)
    vars(parsed).update(fields)
    return ServerArgs.from_cli_args(parsed)


def require_room(manager: Any, traffic: Traffic) -> None:
    """SGLang starts with any cache, and then refuses or shortens the requests that overflow it."""
    prompt_len, output_len = traffic.lengths(manager.context_len)
    longest = manager.max_req_input_len + _PROMPT_MARGIN
    fits = prompt_len + max(output_len, _PROMPT_MARGIN) < longest
    if traffic.num_prompts and not fits and longest + 1 < manager.context_len:
        raise SglangKVCacheTooSmall(
            f"the KV cache has room for {longest + 1} tokens, too few for a request of "
            f"{prompt_len + output_len}"
        )


def _word(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _unknown(name: str, flags: list[str]) -> str:
    import sglang

    names = [flag.lstrip("-").replace("-", "_") for flag in flags]
    near = " or ".join(difflib.get_close_matches(name, names, n=2, cutoff=0.7))
    hint = f". Did you mean {near}?" if near else ""
    return f"SGLang {sglang.__version__} has no argument {name}{hint}"
