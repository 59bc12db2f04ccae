"""A log's bytes, unpacked and in an encoding that extends ASCII."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any, BinaryIO, NamedTuple

from harness.errors import BadInput
from harness.text import WIDE_ENCODINGS, detect_encoding
from harness.units import MiB

BLOCK = 1 * MiB
#: Only this much says how a log is encoded, since a shell may append UTF-16 to UTF-8.
_HEAD = 128

_PACKED: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY&SY": bz2.open,
    rb"\xfd7zXZ\0": lzma.open,
}
_NOT_LOGS = {
    rb"PK\x03\x04": "a zip archive; pipe the log out of it with `unzip -p`",
    rb"\x28\xb5\x2f\xfd": "compressed with zstd; pipe it through `zstd -dc`",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a": "an image, not text",
    rb"%PDF-": "a PDF, not text",
    rb"\x7fELF": "a program or a core dump, not text",
}


class Excerpt(NamedTuple):
    """A stretch of the log, with the byte and the line at which it starts."""

    offset: int
    line: int
    data: bytes


class _Rewound(io.RawIOBase):
    """A stream whose first bytes have been looked at."""

    def __init__(self, head: bytes, rest: BinaryIO) -> None:
        self._head, self._rest = io.BytesIO(head), rest

    def read(self, size: int = -1) -> bytes:
        return self._head.read(size) or self._rest.read(size)


class Source:
    def __init__(self, stream: BinaryIO, name: str) -> None:
        self._stream, self._name = stream, name
        #: Whether compressed data ended early. Known once the blocks have been read.
        self.truncated = False

    def blocks(self) -> Iterator[bytes]:
        head = self._fill(self._stream.read, 16)
        read = _Rewound(head, self._stream).read
        for magic, unpack in _PACKED.items():
            if re.match(magic, head):
                # Unlike read, read1 hands over all that came before a truncation.
                read = unpack(_Rewound(head, self._stream)).read1
        first = self._fill(read, BLOCK)
        for magic, what in _NOT_LOGS.items():
            if re.match(magic, first):
                raise BadInput(f"{self._name} is {what}")
        blocks: Iterator[bytes] = chain([first], iter(lambda: self._fill(read, BLOCK), b""))
        # Other logs are read as UTF-8, so that a stray byte does not garble the rest.
        if (encoding := detect_encoding(first[:_HEAD])) in WIDE_ENCODINGS:
            blocks = (text.encode() for text in codecs.iterdecode(blocks, encoding, "replace"))
        for block in blocks:
            # Zeros are left by log rotation, and by a shell that appends UTF-16 to UTF-8.
            if b"\0" in block:
                block = block.replace(b"\0", b"").replace(codecs.BOM_UTF16_LE, b"")
            yield block

    def _fill(self, read: Callable[[int], bytes], size: int) -> bytes:
        data = bytearray()
        try:
            while not self.truncated and len(data) < size and (more := read(size - len(data))):
                data += more
        except EOFError:
            self.truncated = True
        except (OSError, zlib.error, lzma.LZMAError) as error:
            if isinstance(error, OSError) and error.errno:
                raise BadInput(f"cannot read {self._name}: {error.strerror}") from error
            raise BadInput(f"{self._name} is damaged: {error}") from error
        return bytes(data)
