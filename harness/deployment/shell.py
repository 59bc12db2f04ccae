"""Splits pasted shell text into commands. It runs nothing, and reads no variable of ours."""

import json
import re
import shlex
from contextlib import suppress

from harness.errors import BadInput

_QUOTED = r"""'[^']*'|"(?:[^"\\]|\\.)*"|\\."""
#: What a manual leaves for its reader to fill in, as in `--port <PORT>`.
_PLACEHOLDER = r"<\w[\w./:-]*(?:[ ][\w./:]+)*>"
_WORD = rf"""(?:{_QUOTED}|\$\([^)]*\)|`[^`]*`|{_PLACEHOLDER}|[^\s'"\\;&|<>])+"""
#: A line's continuation is a carriage return by now: a blank that also ends a comment.
_TOKEN = re.compile(
    rf"""
      (?P<blank>[^\S\n]+ | \#[^\n\r]* | `\#[^`]*`
        | \\(?=\s|$)                                # a backslash whose line end was lost
        | \n(?=(?:\s*\#[^\n\r]*[\n\r])*\s*-)        # a line end whose backslash was
        | (?!{_PLACEHOLDER})(?:\d*[<>]{{1,2}}&?|&>>?)[ \t\r]*(?!--?[A-Za-z]){_WORD}  # a redirection
        | >(?=\s+-))                                # a prompt that was pasted with a flag
    | (?P<end>[;&|\n])
    | (?P<word>{_WORD})
    """,
    re.VERBOSE | re.DOTALL,
)
_CONTINUATION = re.compile(r"\\[ \t]*(?:\#[^\n]*)?\n")
#: A byte order mark, Markdown's fences, a notebook's `!`, and Docker's and systemd's keywords.
_WRAPPING = re.compile(
    r"\A\ufeff|^[ \t]*(?:```\w*[ \t]*$|!(?=\w)|(?:CMD|ENTRYPOINT) +(?=\[)|ExecStart=-?)", re.M
)
_UNIT_VARIABLES = re.compile(r"^[ \t]*Environment=", re.M)
_CURLY_QUOTES = "\u2018\u2019\u201c\u201d"
_SUBSTITUTION = re.compile(r"\$\([^)]*\)|`[^`]*`")
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)(?:(:?)[-=]([^}]*))?\})")
_SHELL = re.compile(r"(--entrypoint=)?([\w/]*/)?(ba|z)?sh")
ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\+?)=(.*)", re.DOTALL)


def commands(text: str) -> list[list[str]]:
    """Each command's words. A JSON list, as in a Dockerfile or a pod, is one command."""
    text = _UNIT_VARIABLES.sub("export ", text)
    text = _CONTINUATION.sub("\r", _WRAPPING.sub("", text.replace("\r\n", "\n")))
    with suppress(ValueError, RecursionError):
        if isinstance(listed := json.loads(text), list):
            return _unwrapped([str(word) for word in listed]) if listed else []
    if re.search(r"\r> +-", text):  # No file is named like a flag, so these are prompts.
        text = text.replace("\r> ", "\r")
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
        bare, braced, colon, default = match.groups()
        known = variables.get(bare or braced)
        if known is None or (colon and not known):
            return match[0] if default is None else default
        return known

    return _VARIABLE.sub(value, word)


def unexpanded(word: str) -> str | None:
    """What only the shell, or the reader of a manual, could fill in."""
    found = re.search(r"\$(\{\w+\[@\]\}|\{?\w+\}?|[@*]|\(\.\.\.\))|<\.\.\.>", word)
    return found and found[0]


def check_quotes(words: list[str]) -> None:
    """A word processor's quotes would become part of a value, or split it."""
    if any(re.match(rf"([^={{]*=)?({{\s*)?[{_CURLY_QUOTES}]", word) for word in words):
        raise BadInput("--from: a value is in curly quotes; write ' or \" instead")


def _unquoted(word: str) -> str:
    word = _SUBSTITUTION.sub("$(...)", word.replace("\r", " "))
    word = re.sub(rf"({_QUOTED})|{_PLACEHOLDER}", lambda match: match[1] or "<...>", word)
    try:
        return " ".join(shlex.split(word))
    except ValueError:
        raise BadInput("--from: a quote has no end") from None
