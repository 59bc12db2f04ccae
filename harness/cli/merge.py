"""`vram-harness merge`"""

from pathlib import Path
from typing import Annotated

import typer

from harness.cli import options as o


def command(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN...", help="The shards' run folders.")],
    out: o.Out = None,
    as_json: o.AsJson = False,
) -> None:
    """Put shards together as one run folder, and exit as the whole run would have."""
    from harness.cli.output import show_run
    from harness.compare.expectations import exit_code_of
    from harness.run.merge import merge

    run = merge(runs, out).run
    show_run(run, as_json, detail=False)
    raise typer.Exit(exit_code_of(run))
