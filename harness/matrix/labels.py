"""How a value is spelled in a case id.

A label depends on its value alone, so an id survives any change to other cases. Two values share
one only if a workload cannot tell them apart, so labels also serve to compare values. They are
safe in a file name.
"""

import hashlib
import json
import re
from typing import Any

from harness.units import GiB, KiB, MiB

UNSET = "unset"

_LONGEST = 32
_SAFE = re.compile(r"[\w.-]+")


def label(value: Any) -> str:
    if value == []:
        return "[]"
    items = value if isinstance(value, list) else [value]
    words = [item if isinstance(item, str) else json.dumps(item, sort_keys=True) for item in items]
    joined = "+".join(words)
    if len(joined) <= _LONGEST and joined != UNSET and all(map(_SAFE.fullmatch, words)):
        return joined
    slug = "-".join(_SAFE.findall(joined)) or "text"
    # Paths and hub ids differ at the end.
    return _hashed(slug[-24:] if "/" in joined else slug[:24], value)


def sizes_label(sizes: list[int] | str) -> str:
    if isinstance(sizes, str) or len(sizes) <= 4:
        return label(sizes)
    summary = f"{sizes[0]}..{sizes[-1]}x{len(sizes)}"
    # The usual ladder is the one list that goes without a hash.
    usual = sizes == [1, 2, 4, *range(8, 8 * (len(sizes) - 2), 8)]
    return summary if usual else _hashed(summary, sizes)


def bytes_label(size: int) -> str:
    for unit, name in ((GiB, "GiB"), (MiB, "MiB"), (10**9, "GB"), (10**6, "MB"), (KiB, "KiB")):
        if size and size % unit == 0:
            return f"{size // unit}{name}"
    return str(size)


def _hashed(summary: str, value: Any) -> str:
    digest = hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
    return f"{summary}~{digest[:8]}"
