"""Reads a failure from the text of a log.

`source` decodes the bytes, `excerpts` cuts a long log down to the parts that may matter, `lines`
takes off prefixes, `transcript` sorts the lines by process, `occurrences` finds the `signatures` in
them, `verdict` picks the cause, and `settings` reads how the run was set up.
"""

import io
from pathlib import Path
from typing import BinaryIO

from harness.diagnosis.advice import advise
from harness.diagnosis.context import Context
from harness.diagnosis.logs.excerpts import select_excerpts
from harness.diagnosis.logs.lines import read_lines
from harness.diagnosis.logs.settings import context_of
from harness.diagnosis.logs.source import Source
from harness.diagnosis.logs.transcript import transcripts
from harness.diagnosis.logs.verdict import judge
from harness.errors import BadInput
from harness.results.failure import Failure

__all__ = ["explain_file", "explain_stream", "explain_text", "read_context"]


def explain_stream(stream: BinaryIO, name: str = "the log") -> Failure:
    """Reads once and never seeks, so a pipe will do. `name` is for error messages."""
    return _explain(stream, name)[0]


def explain_file(path: Path) -> Failure:
    try:
        with path.open("rb") as file:
            return explain_stream(file, str(path))
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from error


def explain_text(text: str) -> Failure:
    # The mark says that this is text, whatever its first characters are.
    return explain_stream(io.BytesIO(text.encode("utf-8-sig", "replace")))


def read_context(path: Path) -> Context:
    """The engine, settings and figures that a log shows for the run that failed in it."""
    with path.open("rb") as file:
        return _explain(file, str(path))[1]


def _explain(stream: BinaryIO, name: str) -> tuple[Failure, Context]:
    source = Source(stream, name)
    written = transcripts(read_lines(select_excerpts(source.blocks())))
    failure = judge(written)
    if source.truncated:
        cut = "The compressed log is cut short, and was read as far as it goes."
        failure.doubt = f"{failure.doubt} {cut}" if failure.doubt else cut
    context = context_of(written, failure)
    failure.advice = advise(failure, context)
    return failure, context
