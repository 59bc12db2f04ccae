"""Writes the reference pages that come from the code. With --check, fails if one is stale."""

import dataclasses
import inspect
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer

import harness
from harness.cli import app
from harness.emulator.stand_ins import STAND_INS
from harness.metrics import METRICS
from harness.units import format_size

REFERENCE = Path(__file__).parent / "reference"
NOTICE = "<!-- `make docs` writes this page from the code. -->"


def commands() -> Iterator[str]:
    yield "# Commands"
    yield "Each command takes `-h` or `--help`, and `vram-harness --version` shows the release."
    yield from _command(typer.main.get_command(app), "vram-harness")


def _command(command: Any, name: str) -> Iterator[str]:
    if children := getattr(command, "commands", None):
        for word, child in children.items():
            yield from _command(child, f"{name} {word}")
        return
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    options = [each for each in command.params if each not in arguments]
    usage = [name, *["[OPTIONS]"] * bool(options), *map(_value, arguments)]
    yield f"## {name.partition(' ')[2]}"
    yield f"```\n{' '.join(usage)}\n```"
    yield command.help
    rows = [[f"`{_value(each)}`", each.help] for each in arguments if each.help]
    rows += [
        [f"`{', '.join(each.opts)} {_value(each)}".strip() + "`", _help(each)] for each in options
    ]
    if rows:
        yield _table(["Argument or option", "Meaning"], rows)


def _value(parameter: Any) -> str:
    if getattr(parameter, "is_flag", False):
        return ""
    if parameter.metavar:
        return parameter.metavar
    # Where choices are kept depends on typer's version, but the help always shows them.
    shown = parameter.get_help_record(typer.Context(typer.main.get_command(app))) or [""]
    choices = re.search(r"\w+(\|\w+)+", shown[0])
    return choices[0] if choices else parameter.name.upper()


def _help(option: Any) -> str:
    default = "" if option.default in (None, False) else f" The default is `{option.default}`."
    return f"{option.help or ''}{' Required.' * option.required}{default}".strip()


def api() -> Iterator[str]:
    yield "# Python API"
    yield "These names come from `import harness`. Arguments are as in the [commands](commands.md)."
    for name in sorted(harness.__all__, key=lambda name: (name[0].isupper(), name)):
        member = getattr(harness, name)
        yield f"## {name}"
        if isinstance(member, int):
            yield f"{member:,} bytes."
            continue
        if inspect.isfunction(member) or dataclasses.is_dataclass(member):
            yield f"```python\n{_signature(name, member)}\n```"
        yield inspect.getdoc(member) or ""


def _signature(name: str, member: Any) -> str:
    signature, lines = inspect.signature(member), []
    for each in signature.parameters.values():
        if each.kind is each.KEYWORD_ONLY and "*" not in lines:
            lines.append("*")
        lines.append(re.sub(r"= Options\(.*", "= Options()", str(each)))
    result = f" -> {inspect.formatannotation(signature.return_annotation)}" * inspect.isfunction(
        member
    )
    body = "".join(f"    {line},\n" for line in lines)
    return re.sub(
        r"\b(?:harness|pathlib|collections|typing)(?:\.\w+)*\.(?=\w)",
        "",
        f"def {name}(\n{body}){result}".removeprefix("def " * inspect.isclass(member)),
    )


def metrics() -> Iterator[str]:
    yield "# How each metric is judged"
    gated = {"always": "Yes", "without_kv_cache": "Only without a KV cache", "never": "No"}
    rows = [
        [
            f"`{name}`",
            each.label,
            "Lower" if each.lower_is_worse else "Higher",
            gated[each.gated] + "; each phase always" * each.by_phase,
            "None"
            if each.unit == "count"
            else format_size(each.tolerance) + " of KV cache" * (each.unit == "tokens"),
        ]
        for name, each in METRICS.items()
    ]
    yield _table(["Metric", "In reports", "Worse is", "Gated", "Default tolerance"], rows)


def stand_ins() -> Iterator[str]:
    yield "# The emulator's stand-ins"
    yield (
        "A result's `stand_ins` names those that its workload used. "
        "[Emulated GPUs](../explanation/emulator.md) says how they work."
    )
    rows = [[f"`{row.name}`", f"`{row.module}`", row.reason] for row in STAND_INS]
    yield _table(["Name", "Stands in for part of", "Why, and how"], rows)


def _table(head: list[str], rows: list[list[str]]) -> str:
    lines = (
        " | ".join(cell.replace("|", "\\|") for cell in row)
        for row in [head, ["---"] * len(head), *rows]
    )
    return "\n".join(f"| {line} |" for line in lines)


def main() -> int:
    pages = {
        REFERENCE / "commands.md": commands,
        REFERENCE / "api.md": api,
        REFERENCE / "metric-rules.md": metrics,
        REFERENCE / "stand-ins.md": stand_ins,
    }
    texts = {file: "\n\n".join([NOTICE, *page()]) + "\n" for file, page in pages.items()}
    stale = [f for f, text in texts.items() if not f.exists() or f.read_text() != text]
    if "--check" in sys.argv:
        for file in stale:
            print(f"{file} is stale. Run `make docs`.")
        return bool(stale)
    for file in stale:
        file.write_text(texts[file])
    return 0


if __name__ == "__main__":
    sys.exit(main())
