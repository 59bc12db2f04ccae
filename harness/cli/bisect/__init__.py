"""`vram-harness bisect`, with one module for each thing that can be bisected."""

import typer

from harness.cli.bisect import params

app = typer.Typer(help="Find the change that made memory worse.", no_args_is_help=True)
app.command("params")(params.command)
