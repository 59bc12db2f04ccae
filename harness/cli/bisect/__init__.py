"""`vram-harness bisect`, with one module for each thing that can be bisected."""

import typer

from harness.cli.bisect import commits, params, releases

app = typer.Typer(help="Find the change that made memory worse.", no_args_is_help=True)
app.command("commits")(commits.command)
app.command("releases")(releases.command)
app.command("params")(params.command)
