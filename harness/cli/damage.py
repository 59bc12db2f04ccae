"""A run that has the right shape can still contradict itself, once it has been edited."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.errors import BadInput

_SURPRISES = (ArithmeticError, AssertionError, LookupError, StopIteration, TypeError, ValueError)


@contextmanager
def blaming(*runs: Path | None) -> Iterator[None]:
    """A traceback would also be exit 1, which CI takes for a regression."""
    try:
        yield
    except _SURPRISES as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        names = " or ".join(str(run) for run in runs if run)
        raise BadInput(
            f"{names} holds values that do not fit together, so it is probably damaged. If nothing "
            f"has changed it, report this: {error!r} at {Path(frame.filename).name}:{frame.lineno}"
        ) from error
