"""YAML to a tree of located text.

The tree is built from the parser's events because PyYAML's own constructor drops line numbers,
lets a duplicate key win silently, and reads `no` as false and `0.10` as 0.1.
"""

import re
from pathlib import Path
from typing import Any

import yaml

from harness.bounded_yaml import TOO_DEEP, OverLimit, bounded_events
from harness.matrix.location import Items, Location, Table, Text
from harness.text import read_text
from harness.units import MiB

MAX_FILE_BYTES = 4 * MiB
MAX_VALUES = 500_000

_LINE_START = re.compile(r"^[ \xa0]*(-[ \xa0]+)?([\w.-]+:[ \xa0]+)?", re.MULTILINE)
_NULLS = {"", "~", "null", "Null", "NULL"}
_STANDARD_TAGS = {None, "!"} | {
    f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "null", "seq", "map")
}


def read_document(path: Path) -> Any:
    # Text pasted from a web page has no-break spaces, which YAML takes for content.
    text = _LINE_START.sub(
        lambda start: start[0].replace("\xa0", " "), read_text(path, MAX_FILE_BYTES)
    )
    return _Builder(text, str(path), numbered=True).build()


def read_assignment(assignment: str, option: str) -> tuple[Text, Any]:
    """The key and value of a command line's `KEY=VALUE`."""
    at = Location(f"{option} {assignment}")
    key, equals, value = (part.strip() for part in assignment.partition("="))
    if not key or not equals:
        raise at.error("write KEY=VALUE, such as dp=2")
    if value.startswith(("[", "{", "'", '"')):
        return _text(key, at), _Builder(value, at.source, numbered=False).build()
    # Not through the parser, which would take `a #b` for a comment and `a: b` for a mapping.
    return _text(key, at), None if value and value in _NULLS else _text(value, at)


def _text(value: str, at: Location, quoted: bool = False) -> Text:
    text = Text(value)
    text.at, text.quoted = at, quoted
    return text


class _Builder:
    def __init__(self, text: str, source: str, numbered: bool) -> None:
        self._source = source
        self._numbered = numbered
        self._text = text
        self._events = bounded_events(text, MAX_VALUES)
        self._anchors: dict[str, Any] = {}

    def build(self) -> Any:
        root = None
        try:
            for event in self._events:
                if isinstance(event, yaml.DocumentStartEvent):
                    first = next(self._events)
                    document = self._value(first)
                    if root is not None and document is not None:
                        raise self._at(first.start_mark.line).error(
                            "a second YAML document starts here; keep one matrix in each file"
                        )
                    root = root if document is None else document
        except yaml.MarkedYAMLError as error:
            raise self._syntax_error(error, self._text.split("\n")) from None
        except (yaml.reader.ReaderError, UnicodeError):
            control = yaml.reader.Reader.NON_PRINTABLE.search(self._text)
            line = self._text.count("\n", 0, control.start() if control else 0)
            raise self._at(line).error(
                "this line holds a control character; a matrix is a YAML text file"
            ) from None
        return root

    def _at(self, index: int) -> Location:
        return Location(self._source, index + 1 if self._numbered else None)

    def _value(self, event: Any) -> Any:
        """The value that starts with `event`."""
        at = self._at(event.start_mark.line)
        if isinstance(event, yaml.AliasEvent):
            if (value := self._anchors[str(event.anchor)]) is not None:
                value.aliased = True
            return value
        if event.tag not in _STANDARD_TAGS:
            raise at.error(f"the tag {event.tag} is not supported; quote text that starts with !")

        if isinstance(event, yaml.ScalarEvent):
            quoted = bool(event.style) or str(event.tag).endswith(":str")
            value = None if event.value in _NULLS and not quoted else _text(event.value, at, quoted)
        else:
            children = Items()
            children.at = at
            while not isinstance(child := next(self._events), yaml.CollectionEndEvent):
                children.append(self._value(child))
            value = _table(children) if isinstance(event, yaml.MappingStartEvent) else children
        if event.anchor:
            self._anchors[event.anchor] = value
        return value

    def _syntax_error(self, error: yaml.MarkedYAMLError, lines: list[str]) -> Exception:
        index = min(error.problem_mark.line if error.problem_mark else 0, len(lines) - 1)
        if isinstance(error, OverLimit):
            return self._at(index).error(str(error.problem))
        message = f"not valid YAML: {error.problem}"
        if error.context_mark and error.context_mark.line != index:
            message += f" ({error.context} from line {error.context_mark.line + 1})"
        if "nesting depth" in message:
            # The parser reads ahead, and may meet its own limit before we meet ours.
            message = TOO_DEEP
        elif re.match(r" *\t", lines[index]):
            message += ". Indent with spaces, not tabs."
        elif lines[index].lstrip().startswith("```"):
            message += ". Remove the Markdown fence."
        elif "escape" in str(error.problem) or "hexdecimal" in str(error.problem):
            message += ". Put text that has backslashes in single quotes."
        elif re.search(r"""(?<!["'])\{[\w.-]+\}""", lines[index]):
            message += ". Put quotes around text that has a {placeholder}."
        else:
            message += ". Check the indentation, brackets and quotes."
        return self._at(index).error(message)


def _table(children: Items) -> Table:
    table = Table()
    table.at = children.at
    seen: dict[str, Text] = {}
    merged: list[Table] = []
    for key, value in zip(children[::2], children[1::2], strict=True):
        if not isinstance(key, Text):
            raise table.at.error("a key must be a name; put quotes around text that has braces")
        if key == "<<" and not key.quoted:
            sources = value if isinstance(value, Items) else [value]
            if not all(isinstance(source, Table) for source in sources):
                raise key.at.error("<< merges mappings; write `<<: *name`")
            merged += sources
        elif key in seen:
            raise key.at.error(
                f"duplicate key {key!r}, first on line {seen[key].at.line or 1}; keep only one"
            )
        else:
            seen[key] = key
            table[key] = value
    for source in merged:
        for key, value in source.items():
            table.setdefault(key, value)
    return table
