"""Lists of CUDA graph capture sizes, such as `1,2,4,8,16,...,512`."""

import re
from typing import Literal

from harness.matrix import values

MAX_SIZES = 4096
ELLIPSES = ("...", "\N{HORIZONTAL ELLIPSIS}")


def graph_sizes(value: object) -> list[int] | Literal["eager"]:
    """The sizes in rising order, each once."""
    items = value if isinstance(value, list | tuple) else [value]
    written = ",".join(values.text(item) for item in items).strip()
    if not items or written.lower() == "eager":
        return "eager"
    words = re.findall(r"\.\.\.|\u2026|(?:(?!\.\.\.)[^\s,\u2026])+", written.strip("[]"))
    if not words or words[-1] in ELLIPSES:
        raise ValueError('end the list with a size, as in "1,2,4,8,16,...,512", or write eager')

    sizes: list[int] = []
    for previous, word in zip(["", *words], words, strict=False):
        if word in ELLIPSES:
            continue
        try:
            size = values.whole(word)
        except ValueError as error:
            raise ValueError(f'{error}; write eager, or sizes such as "1,2,4,...,64"') from None
        added = _continuation(sizes, size) if previous in ELLIPSES else range(size, size + 1)
        # Slicing first, since len() of a huge range overflows.
        if len(sizes) + len(added[: MAX_SIZES + 1]) > MAX_SIZES:
            raise ValueError(f"the list passes the limit of {MAX_SIZES:,} sizes; use larger steps")
        sizes += added
    return sorted(set(sizes))


def _continuation(sizes: list[int], end: int) -> range:
    if len(sizes) < 2 or sizes[-1] == sizes[-2]:
        raise ValueError("`...` repeats the last difference, so put two different sizes before it")
    last, step = sizes[-1], sizes[-1] - sizes[-2]
    steps, remainder = divmod(end - last, step)
    if steps < 0 or remainder:
        nearest = [last + step * (max(steps, 0) + extra) for extra in (0, 1)]
        raise ValueError(
            f"steps of {step} from {last} never reach {end}; "
            f"end with {' or '.join(str(size) for size in nearest if size > 0)}"
        )
    return range(last + step, end + step, step)
