"""Splits pasted shell text into commands. It runs nothing, and reads no variable of ours."""

import json
import re
import shlex
from contextlib import suppress

from harness.errors import BadInput

_WORD = r"""(?:'[^']*'|"(?:[^"\\]|\\.)*"|\\.|\$\([^)]*\)|`[^`]*`|[^\s'"\\;&|<>])+"""
_TOKEN = re.compile(
    rf"""
      (?P<blank>[^\S\n]+ | \#[^\n]* | \\(?=\s|$)    # also a backslash whose line end was lost
        | \n(?=\s*-)                                # and a line end whose backslash was
        | (?:\d*[<>]{{1,2}}&?|&>>?)[ \t]*{_WORD})   # a redirection
    | (?P<end>[;&|\n])
    | (?P<word>{_WORD})
    """,
    re.VERBOSE | re.DOTALL,
)
_CONTINUATION = re.compile(r"\\[ \t]*(?:\#[^\n]*)?\n")
_SUBSTITUTION = re.compile(r"\$\([^)]*\)|`[^`]*`")
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)(?::?-([^}]*))?\})")
_SHELL = re.compile(r"(--entrypoint=)?([\w/]*/)?(ba|z)?sh")
ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)


def commands(text: str) -> list[list[str]]:
    """Each command's words. A JSON list, as in a Dockerfile or a pod, is one command."""
    with suppress(ValueError, RecursionError):
        if isinstance(listed := json.loads(text), list):
            return _unwrapped([str(word) for word in listed])
    text = _CONTINUATION.sub(" ", text.replace("\r\n", "\n"))
    found: list[list[str]] = [[]]
    position = 0
    while position < len(text):
        if not (token := _TOKEN.match(text, position)):
            raise BadInput(f"--from: the {text[position]} at character {position + 1} has no end")
        position = token.end()
        if token["end"]:
            found.append([])
        elif token["word"]:
            found[-1].append(_unquoted(token["word"]))
    return [command for words in found if words for command in _unwrapped(words)]


def _unwrapped(words: list[str]) -> list[list[str]]:
    """What `bash -c` is given comes as commands of its own, after the one that holds it."""
    for place, word in enumerate(words[:-1]):
        if re.fullmatch(r"-[a-z]*c", word) and any(map(_SHELL.fullmatch, words[:place])):
            return [words[:place], *commands(words[place + 1])]
    return [words]


def expand(word: str, variables: dict[str, str]) -> str:
    """Fills in these variables, and the defaults of others, as in `${TP:-2}`."""

    def value(match: re.Match[str]) -> str:
        return variables.get(match[1] or match[2], match[0] if match[3] is None else match[3])

    return _VARIABLE.sub(value, word)


def unexpanded(word: str) -> str | None:
    """What only the shell could fill in."""
    found = re.search(r"\$(\{?\w+\}?|\(\.\.\.\))", word)
    return found and found[0]


def _unquoted(word: str) -> str:
    try:
        return " ".join(shlex.split(_SUBSTITUTION.sub("$(...)", word)))
    except ValueError:
        raise BadInput("--from: a quote has no end") from None
