"""`vram-harness merge`"""

from pathlib import Path
from typing import Annotated

import typer

from harness.cli import options as o
from harness.cli.damage import blaming


def command(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN...", help="The shards' run folders.")],
    out: o.Out = None,
    as_json: o.AsJson = False,
) -> None:
    """Put shards together as one run folder, and exit as the whole run would have."""
    from harness.cli.output import show_run
    from harness.compare.expectations import exit_code
    from harness.run.merge import merge

    with blaming(*runs):
        run = merge(runs, out).run
        show_run(run, as_json, detail=False)
    raise typer.Exit(exit_code(run.cases) or (run.comparison.exit_code if run.comparison else 0))
