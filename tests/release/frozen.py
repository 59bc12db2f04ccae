"""Holds today's behaviour against what the release left. Additions are always allowed."""

import json
from pathlib import Path

import typer.main
from typer.testing import CliRunner

from harness.cli import app

HERE = Path(__file__).parent
V1 = HERE / "v1"
MiB = 1 << 20


def read(path):
    return json.loads(path.read_text())


def cli(*arguments, code=0):
    """Runs a command in this process, which saves starting Python. Returns what it printed."""
    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == code, done.output
    return done.stdout


def cli_json(*arguments, code=0):
    return json.loads(cli(*arguments, "--json", code=code))


def lost(old, new, at=""):
    """Describes each key or value of `old` that `new` lacks."""
    if isinstance(old, dict) and isinstance(new, dict):
        gone = [f"{at}.{key} is gone" for key in old if key not in new]
        kept = (key for key in old if key in new)
        return gone + [each for key in kept for each in lost(old[key], new[key], f"{at}.{key}")]
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [each for n, item in enumerate(old) for each in lost(item, new[n], f"{at}[{n}]")]
    same = old == new and isinstance(old, bool) == isinstance(new, bool)
    return [] if same else [f"{at} was {old!r} and is {new!r}"]


def key_paths(value, at=""):
    """Every key of a JSON document, written like `cases[].metrics.graph_bytes`."""
    if isinstance(value, list):
        return {path for item in value for path in key_paths(item, f"{at}[]")}
    if isinstance(value, dict):
        paths = {f"{at}.{key}".lstrip("."): item for key, item in value.items()}
        return set(paths).union(*(key_paths(item, path) for path, item in paths.items()))
    return set()


def lost_keys(command, document):
    """The keys that the release printed for this command, and that the document lacks."""
    return sorted(set(read(V1 / "offered/json-keys.json")[command]) - key_paths(document))


def commands(command=None, words=("vram-harness",)):
    """Every command's arguments in order, and its options under each of their spellings."""
    command = command or typer.main.get_command(app)
    arguments, options = [], {}
    for param in command.params:
        shape = {"required": param.required, "default": param.default, "values": param.nargs}
        if param.param_type_name == "argument":
            arguments.append(shape)
            continue
        shape |= {"values": 0 if param.is_flag else param.nargs, "repeats": param.multiple}
        options |= dict.fromkeys([*param.opts, *param.secondary_opts], shape)
    found = {" ".join(words): {"arguments": arguments, "options": options}}
    for name, child in getattr(command, "commands", {}).items():
        found |= commands(child, (*words, name))
    return json.loads(json.dumps(found, default=str))
