"""Text files, however they were saved."""

import codecs
import re
from pathlib import Path

from harness.errors import BadInput
from harness.units import format_size

# UTF-32's little-endian mark starts with UTF-16's, so it is tried first.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
# Without a mark, wide text shows by where the first two characters have their zero bytes.
_ZEROS = {
    rb"[^\0]\0\0\0[^\0]\0\0\0": "utf-32-le",
    rb"\0\0\0[^\0]\0\0\0[^\0]": "utf-32-be",
    rb"[^\0]\0[^\0]\0": "utf-16-le",
    rb"\0[^\0]\0[^\0]": "utf-16-be",
}
# Python's surrogateescape turns each byte that is not UTF-8 into U+DC80 to U+DCFF.
_WINDOWS_1252 = {
    0xDC00 + byte: bytes([byte]).decode("cp1252", "replace") for byte in range(0x80, 0x100)
}


def decode(data: bytes) -> str:
    """Text with Unix line ends and no byte-order mark. Never fails.

    Bytes that are not UTF-8 are read as Windows-1252, one by one, so that a stray byte in a log
    does not garble the rest.
    """
    if encoding := _wide_encoding(data):
        text = data.decode(encoding, "replace")
    else:
        try:
            text = data.decode()
        except UnicodeDecodeError:
            text = data.decode(errors="surrogateescape").translate(_WINDOWS_1252)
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


def _wide_encoding(data: bytes) -> str | None:
    for mark, encoding in _MARKS.items():
        if data.startswith(mark):
            return encoding
    for zeros, encoding in _ZEROS.items():
        if re.match(zeros, data):
            return encoding
    return None
