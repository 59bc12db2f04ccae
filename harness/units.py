"""Sizes and durations as people write them."""

from decimal import Decimal

from harness.injected.probe.sizes import BYTES, QUANTITY, GiB, KiB, MiB, format_size, parse_size

__all__ = ["GiB", "KiB", "MiB", "format_size", "magnitude", "parse_duration", "parse_size"]

_SECONDS = {
    name: seconds
    for seconds, names in {
        1: ("", "s", "sec", "secs", "second", "seconds"),
        60: ("m", "min", "mins", "minute", "minutes"),
        3600: ("h", "hr", "hrs", "hour", "hours"),
    }.items()
    for name in names
}


def parse_duration(value: object) -> float:
    """Seconds, from `90`, `20m` or `1h 30m`."""
    text = str(value)
    parts = QUANTITY.findall(text)
    if not parts or QUANTITY.sub("", text) or any(u.lower() not in _SECONDS for _, u in parts):
        raise ValueError(f"{value!r} is not a duration; write one such as 90s, 20m or 1h 30m")
    return sum(float(Decimal(number)) * _SECONDS[unit.lower()] for number, unit in parts)


def magnitude(value: object) -> float:
    """What orders a searched value: a number, or text with a unit, such as `512MiB` or `30%`."""
    if not (match := QUANTITY.match(str(value).lstrip("+-"))):
        raise ValueError(f"{value!r} is not a number")
    return float(match[1]) * BYTES.get(match[2].lower(), 1) * (-1 if str(value)[0] == "-" else 1)
