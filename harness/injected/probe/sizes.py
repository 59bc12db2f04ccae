"""Sizes as people write them. They are here because a test's limit is read by the probe."""

import re
from decimal import Decimal

KiB = 1 << 10
MiB = 1 << 20
GiB = 1 << 30

QUANTITY = re.compile(r"\s*((?:\d[\d_]*\.?\d*|\.\d+)(?:e[+-]?\d{1,2})?)\s*([a-z]*)\s*", re.I)
BYTES = {"": 1, "b": 1, "byte": 1, "bytes": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", start=1)
    for suffix, base in {"ib": 1024, "i": 1024, "": 1024, "b": 1000}.items()
}


def parse_size(value: object) -> int:
    """Bytes. `GiB` and a bare `G` are powers of 1024; `GB` is a power of 1000."""
    match = QUANTITY.fullmatch(str(value))
    if not match or match[2].lower() not in BYTES:
        raise ValueError(f"{value!r} is not a size; write one such as 512 MiB or 2 GiB")
    return round(Decimal(match[1]) * BYTES[match[2].lower()])


def format_size(size: int) -> str:
    if abs(size) >= GiB:
        return f"{size / GiB:.2f} GiB"
    for unit, name in ((MiB, "MiB"), (KiB, "KiB")):
        if abs(size) >= unit:
            return f"{size / unit:.1f}".removesuffix(".0") + f" {name}"
    return f"{size} B"
