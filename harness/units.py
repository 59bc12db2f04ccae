"""Sizes and durations as people write them."""

import re
from decimal import Decimal

KiB = 1 << 10
MiB = 1 << 20
GiB = 1 << 30

_QUANTITY = re.compile(r"\s*((?:\d[\d_]*\.?\d*|\.\d+)(?:e[+-]?\d{1,2})?)\s*([a-z]*)\s*", re.I)
_BYTES = {"": 1, "b": 1, "byte": 1, "bytes": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", start=1)
    for suffix, base in {"ib": 1024, "i": 1024, "": 1024, "b": 1000}.items()
}
_SECONDS = {
    name: seconds
    for seconds, names in {
        1: ("", "s", "sec", "secs", "second", "seconds"),
        60: ("m", "min", "mins", "minute", "minutes"),
        3600: ("h", "hr", "hrs", "hour", "hours"),
    }.items()
    for name in names
}


def parse_size(value: object) -> int:
    """Bytes. `GiB` and a bare `G` are powers of 1024; `GB` is a power of 1000."""
    match = _QUANTITY.fullmatch(str(value))
    if not match or match[2].lower() not in _BYTES:
        raise ValueError(f"{value!r} is not a size; write one such as 512 MiB or 2 GiB")
    return round(Decimal(match[1]) * _BYTES[match[2].lower()])


def parse_duration(value: object) -> float:
    """Seconds, from `90`, `20m` or `1h 30m`."""
    text = str(value)
    parts = _QUANTITY.findall(text)
    if not parts or _QUANTITY.sub("", text) or any(u.lower() not in _SECONDS for _, u in parts):
        raise ValueError(f"{value!r} is not a duration; write one such as 90s, 20m or 1h 30m")
    return sum(float(Decimal(number)) * _SECONDS[unit.lower()] for number, unit in parts)


def magnitude(value: object) -> float:
    """What orders a searched value: a number, or text with a unit, such as `512MiB` or `30%`."""
    if not (match := _QUANTITY.match(str(value).lstrip("+-"))):
        raise ValueError(f"{value!r} is not a number")
    return float(match[1]) * _BYTES.get(match[2].lower(), 1) * (-1 if str(value)[0] == "-" else 1)


def format_size(size: int) -> str:
    if abs(size) >= GiB:
        return f"{size / GiB:.2f} GiB"
    for unit, name in ((MiB, "MiB"), (KiB, "KiB")):
        if abs(size) >= unit:
            return f"{size / unit:.1f}".removesuffix(".0") + f" {name}"
    return f"{size} B"
