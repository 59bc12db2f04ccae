"""An exception and its causes, as the journal keeps them."""

from __future__ import annotations

import linecache
import traceback

_MESSAGE_LIMIT = 4000
_FRAME_LIMIT = 60


def causes(error: BaseException) -> list[BaseException]:
    """The exception and what led to it, root cause first."""
    chain: list[BaseException] = []
    link: BaseException | None = error
    while link is not None and not any(link is known for known in chain):
        chain.append(link)
        link = link.__cause__ or (None if link.__suppress_context__ else link.__context__)
    return chain[::-1]


def describe(error: BaseException) -> dict[str, object]:
    frames = traceback.extract_tb(error.__traceback__, limit=-_FRAME_LIMIT)
    sizes = {name: getattr(error, name, None) for name in ("requested_bytes", "free_bytes")}
    return {
        "type": type(error).__name__,
        "message": str(error)[:_MESSAGE_LIMIT],
        "frames": [[frame.filename, frame.lineno, frame.name, _source(frame)] for frame in frames],
        **{name: size for name, size in sizes.items() if isinstance(size, int)},
    }


def _source(frame: traceback.FrameSummary) -> str:
    """The whole call: `pin_memory=True` is often lines below where it starts."""
    first = frame.lineno or 0
    last = min(getattr(frame, "end_lineno", None) or first, first + 10)
    return " ".join(linecache.getline(frame.filename, n).strip() for n in range(first, last + 1))
