"""`{name}` in a workload's command, environment, folder and requirements."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from harness.matrix.parameters import NAME

_TOKEN = re.compile(rf"\{{\{{|\{{(?P<name>{NAME})\}}|[{{}}]|[^{{}}]+")
_BROKEN_PLACEHOLDER = re.compile(rf"\{{\s*{NAME}")


def names(template: str) -> list[str]:
    """The placeholders in `template`; `ValueError` if one is malformed."""
    return [piece for piece, is_name in _pieces(template) if is_name]


def fill(template: str, values: Mapping[str, Any]) -> str:
    """One pass, so that braces in a value stay as they are."""
    return "".join(
        _spell(values[piece]) if is_name else piece for piece, is_name in _pieces(template)
    )


def fill_words(templates: Iterable[str], values: Mapping[str, Any]) -> list[str]:
    """Like `fill`, but a word that is only a placeholder for a list becomes that list's items."""
    words: list[str] = []
    for template in templates:
        name = template[1:-1]
        if template == f"{{{name}}}" and isinstance(items := values.get(name), list):
            words += map(_spell, items)
        else:
            words.append(fill(template, values))
    return words


def _spell(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(_spell, value))
    return value if isinstance(value, str) else json.dumps(value)


def _pieces(template: str) -> Iterator[tuple[str, bool]]:
    # Single braces, as in JSON, stand for themselves. Pairing them keeps the `}}` that ends
    # {"a": {"b": 1}} from being read as an escape.
    opened: list[str] = []
    position = 0
    while match := _TOKEN.match(template, position):
        token, position = match[0], match.end()
        if match["name"]:
            yield match["name"], True
            continue
        if token == "{" and (broken := _BROKEN_PLACEHOLDER.match(template, match.start())):
            raise ValueError(
                f"{broken[0]!r} starts no placeholder; write {{name}}, or {{{{ for a brace"
            )
        if token in ("{", "{{"):
            opened.append(token)
            token = "{"
        elif token == "}":
            closes_single = bool(opened) and opened.pop() == "{"
            if not closes_single and template.startswith("}", position):
                position += 1
        yield token, False
