"""`vram-harness report`"""

import importlib
import pkgutil
import sys
from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from harness.cli import options as o
from harness.errors import cannot_write
from harness.report import formats

_NAMES = [module.name for module in pkgutil.iter_modules(formats.__path__)]
Format = Enum("Format", {name: name for name in _NAMES}, type=str)  # type: ignore[misc]


def command(
    path: Annotated[Path, typer.Argument(metavar="RUN", help="A run folder.")],
    form: Annotated[
        Format | None,
        typer.Option(
            "--format",
            metavar="|".join(_NAMES),
            help="By default what --output's suffix says, else markdown.",
        ),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="By default stdout.")
    ] = None,
    against: Annotated[
        Path | None,
        typer.Option("--baseline", metavar="RUN", help="Compare with this run or baseline file."),
    ] = None,
    force: o.Force = False,
    strict: o.Strict = False,
    limit: Annotated[
        int, typer.Option("--limit", metavar="BYTES", min=1, help="Cut Markdown to this size.")
    ] = 1 << 20,
) -> None:
    """Write a run as HTML, Markdown or JUnit XML."""
    from harness.compare.baseline import Baseline
    from harness.compare.comparison import compare
    from harness.results.folder import open_run

    run, baseline = open_run(path), Baseline.load(against) if against else None
    if baseline:
        run.comparison = compare(baseline, run, force, strict)
        for case in run.cases:
            case.findings = [finding for finding in case.findings if finding.kind != "regression"]
    writers = {name: importlib.import_module(f"{formats.__name__}.{name}") for name in _NAMES}
    suffix = output.suffix.lower() if output else ""
    implied = next((name for name in writers if suffix in writers[name].SUFFIXES), "markdown")
    text = writers[form.value if form else implied].render(run, baseline=baseline, limit=limit)
    write_report(text, output)


def write_report(text: str, output: Path | None) -> None:
    # HTML and XML declare UTF-8, whatever the locale.
    if output is None or str(output) == "-":
        sys.stdout.buffer.write(text.encode())
        return
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_bytes(text.encode())
    except OSError as error:
        raise cannot_write(str(output), error) from error
