"""The `vram-harness` command. Each module parses, calls and prints.

They import what they call inside the function, so that `--help` stays quick.
"""

import gc
import io
import sys
from typing import Annotated

import typer

from harness import __version__
from harness.cli import (
    baseline,
    bisect,
    boundary,
    calibrate,
    compare,
    doctor,
    envs,
    explain,
    init,
    listing,
    merge,
    pipeline,
    record,
    report,
    run,
    trend,
)
from harness.cli.faults import complain
from harness.cli.interrupts import handle_interrupts
from harness.errors import ExitCode

app = typer.Typer(
    help="Find where a multi-GPU job's memory goes, and where it stops fitting.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("init")(init.command)
app.command("list")(listing.command)
app.command("run")(run.command)
app.command("record", context_settings={"allow_interspersed_args": False})(record.command)
app.command("boundary")(boundary.command)
app.add_typer(bisect.app, name="bisect")
app.command("compare")(compare.command)
app.command("baseline")(baseline.command)
app.command("merge")(merge.command)
app.command("pipeline")(pipeline.command)
for _service, _steps in pipeline.STEPS.items():
    app.add_typer(_steps, name=_service)
app.command("report")(report.command)
app.command("trend")(trend.command)
app.command("prune")(trend.prune)
app.command("explain")(explain.command)
app.command("calibrate")(calibrate.command)
app.command("doctor")(doctor.command)
app.add_typer(envs.app, name="envs")


def _show_version(asked: bool) -> None:
    if asked:
        print(f"vram-harness {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    # A large run is millions of objects and no cycles; collecting took 40% of the time to read one.
    gc.set_threshold(100_000)
    handle_interrupts()
    try:
        app(prog_name="vram-harness")
    except Exception as error:
        sys.exit(complain(error))
    except KeyboardInterrupt:
        sys.exit(ExitCode.INTERRUPTED)
