"""Text files, however they were saved."""

from pathlib import Path

import chardet

from harness.errors import BadInput
from harness.units import format_size

WIDE_ENCODINGS = ("utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be")
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "cp1252", *WIDE_ENCODINGS)


def detect_encoding(data: bytes) -> str:
    """The name of Python's codec for the bytes."""
    found = chardet.detect(
        data,
        include_encodings=_ENCODINGS,
        no_match_encoding="utf-8",
        max_bytes=len(data) + 1,
        compat_names=False,
    )
    return found["encoding"] or "utf-8"


def decode(data: bytes) -> str:
    """Text with Unix line ends and no byte-order mark. Never fails."""
    text = data.decode(detect_encoding(data), "replace")
    # Ctrl-Z is the end-of-file mark that DOS tools append.
    text = text.lstrip("\ufeff").removesuffix("\x1a")
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: Path, limit: int | None = None) -> str:
    """The decoded file; `BadInput` if it cannot be read or holds more than `limit` bytes."""
    try:
        with path.open("rb") as file:
            data = file.read(-1 if limit is None else limit + 1)
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from error
    if limit is not None and len(data) > limit:
        raise BadInput(f"{path} is larger than the limit of {format_size(limit)}")
    return decode(data)
