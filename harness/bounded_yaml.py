"""Limits on YAML, where a few lines of aliases can stand for billions of values."""

from collections.abc import Iterator
from typing import Any

import yaml

MAX_DEPTH = 32
TOO_DEEP = f"values are nested past the limit of {MAX_DEPTH} levels"
#: What aliases may add to a file of any size.
_ALLOWANCE = 50_000
_FAST_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class OverLimit(yaml.MarkedYAMLError):
    def __init__(self, problem: str, event: Any) -> None:
        super().__init__(problem=problem, problem_mark=event.start_mark)


def load_yaml(text: str, loader: Any = _FAST_LOADER) -> Any:
    """`yaml.load`, in time and memory that are in proportion to the text."""
    for _ in bounded_events(text, len(text) + _ALLOWANCE):
        pass
    return yaml.load(text, loader)


def bounded_events(text: str, max_values: int) -> Iterator[Any]:
    """The parser's events, until the document with its aliases expanded passes a limit."""
    count = 0
    #: What an alias to each anchor adds to the count and to the depth.
    anchors: dict[str, tuple[int, int]] = {}
    #: The anchor of each collection that has not ended, the count before it, and its height.
    unfinished: list[tuple[str, int, int]] = []
    for event in yaml.parse(text, Loader=_FAST_LOADER):
        anchor, before, height = getattr(event, "anchor", ""), count, 0
        if isinstance(event, yaml.CollectionEndEvent):
            anchor, before, height = unfinished.pop()
        elif isinstance(event, yaml.AliasEvent):
            if anchor not in anchors:
                raise OverLimit(f"*{anchor} refers to no finished &{anchor} above it", event)
            size, height = anchors[anchor]
            count += size
        elif isinstance(event, yaml.NodeEvent):
            # Long text counts as many values, or aliases could multiply it for free.
            count += 1 + len(getattr(event, "value", "")) // 32
        if count > max_values:
            problem = f"with aliases expanded, this passes the limit of {max_values:,} values"
            raise OverLimit(problem, event)
        if len(unfinished) + height > MAX_DEPTH:
            raise OverLimit(TOO_DEEP, event)
        if isinstance(event, yaml.CollectionStartEvent):
            unfinished.append((anchor, before, 0))
        else:
            if anchor:
                anchors[anchor] = (count - before, height)
            if unfinished and height >= unfinished[-1][2]:
                unfinished[-1] = (*unfinished[-1][:2], height + 1)
        yield event
