"""Values that remember where they were written, so that any later check can point there."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from harness.errors import BadInput


@dataclass(frozen=True)
class Location:
    #: A file, or a command-line option.
    source: str
    line: int | None = None

    def __str__(self) -> str:
        return self.source if self.line is None else f"{self.source}:{self.line}"

    def error(self, message: str) -> BadInput:
        return BadInput(f"{self}: {message}")


class Located:
    at: Location
    #: Whether an alias refers to this value.
    aliased = False


class Text(Located, str):
    """A scalar as it was typed. Its key decides the type, so `no` and `0.10` survive."""

    quoted = False


class Items(Located, list[Any]):
    pass


class Table(Located, dict[Text, Any]):
    pass


def locate(value: object, default: Location) -> Location:
    """Where the value was written, if it knows."""
    return value.at if isinstance(value, Located) else default


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that names the closest known word, or else all of them."""
    words = list(dict.fromkeys(known))
    if ":" in word or "=" in word:
        return "Write `key: value`, with a space after the colon."
    if close := difflib.get_close_matches(word.lower(), words, n=1):
        return f"Did you mean {close[0]!r}?"
    return f"Choose from: {sample(words, 20)}." if words else "There are none."


def sample(words: list[str], limit: int = 8) -> str:
    """The first few words, and how many more there are."""
    more = f" and {len(words) - limit} more" if len(words) > limit else ""
    return ", ".join(words[:limit]) + more
