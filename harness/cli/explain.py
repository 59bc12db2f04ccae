"""`vram-harness explain`"""

from typing import Annotated

import typer

from harness.cli import options as o


def command(
    log: Annotated[str, typer.Argument(metavar="LOG", help="A log file, or - for stdin.")],
    as_json: o.AsJson = False,
) -> None:
    """Say what ran out of memory, from a log alone."""
    import sys
    from pathlib import Path

    from harness.diagnosis.logs import explain_file, explain_stream
    from harness.report.terminal import console, failure_block

    failure = explain_stream(sys.stdin.buffer) if log == "-" else explain_file(Path(log))
    if as_json:
        print(failure.model_dump_json(indent=1))
    else:
        console().print(failure_block(failure))
