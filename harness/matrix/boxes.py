"""`box`: the emulated GPUs that a case names for itself, such as `1xH100`."""

import os
import re
from pathlib import Path
from typing import Any

from harness.emulator import parse_box
from harness.errors import BadInput
from harness.gpus.profiles import load_profile
from harness.matrix import values

BOX = "box"
_SHAPE = re.compile(r"\s*(\d{1,9})\s*[x*\N{MULTIPLICATION SIGN}]\s*(\S.*?)\s*", re.I)
#: A card's name or a profile's path, which the ends of 2x3 and 4xlarge are not.
_CARD = re.compile(r"[a-z].*\d.*|.*/.*|.*\.ya?ml", re.I)
#: A folder in which no profile is found, so that only shipped ones are.
_NOWHERE = Path(os.devnull)


def is_box(value: object) -> bool:
    match = _SHAPE.fullmatch(value) if isinstance(value, str) else None
    return bool(match and _CARD.fullmatch(match[2]))


def shipped_card(name: object) -> str | None:
    """The shipped profile's own spelling."""
    if not isinstance(name, str) or not re.fullmatch(r"[\w .-]{1,40}", name):
        return None
    try:
        return load_profile(name, _NOWHERE).name
    except BadInput:
        return None


def read_box(value: object) -> str:
    """In one spelling, so that an id does not depend on how it was typed."""
    written = values.text(value)
    if not (match := _SHAPE.fullmatch(written)):
        example = shipped_card(written) or "H100"
        raise ValueError(f"{written!r} is not a box; write a count and a card, such as 1x{example}")
    if re.search(r"[/~]|\.ya?ml$", match[2]):
        return f"{int(match[1])}x{match[2]}"  # Only the case knows where a path starts.
    try:
        return str(parse_box(written, _NOWHERE))
    except BadInput as error:
        raise ValueError(str(error)) from None


def read_commands_box(value: object) -> Any:
    """A command's parameters may have any names, so its `box` is ours only where it is a box."""
    if isinstance(value, list) and any(map(is_box, value)):
        raise ValueError("expected one box, not a list; an axis goes under `matrix`")
    return read_box(value) if is_box(value) else values.free(value)
