"""`vram-harness report`"""

import sys
from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from harness.cli import options as o
from harness.cli.damage import blaming


class Format(str, Enum):
    html = "html"
    markdown = "markdown"
    junit = "junit"


_BY_SUFFIX = {".html": Format.html, ".htm": Format.html, ".xml": Format.junit}


def command(
    path: Annotated[Path, typer.Argument(metavar="RUN", help="A run folder.")],
    form: Annotated[
        Format | None,
        typer.Option("--format", help="By default what --output's suffix says, else markdown."),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="By default stdout.")
    ] = None,
    against: Annotated[
        Path | None,
        typer.Option("--baseline", metavar="RUN", help="Compare with this run or baseline file."),
    ] = None,
    force: o.Force = False,
    limit: Annotated[
        int, typer.Option("--limit", metavar="BYTES", min=1, help="Cut Markdown to this size.")
    ] = 1 << 20,
) -> None:
    """Write a run as HTML, Markdown or JUnit XML."""
    from harness.compare.baseline import Baseline
    from harness.compare.comparison import compare
    from harness.errors import BadInput, cannot_write
    from harness.report import html, junit, markdown

    if not path.exists():
        raise BadInput(f"{path} is not a run folder: it does not exist")
    run = Baseline.load(path).run
    if run is None:
        raise BadInput(f"{path} is a baseline file, not a run; pass it as --baseline")
    baseline = Baseline.load(against) if against else None
    with blaming(path, against):
        if baseline:
            run.comparison = compare(baseline, run, force)
            for case in run.cases:
                case.findings = [
                    finding for finding in case.findings if finding.kind != "regression"
                ]

        form = form or _BY_SUFFIX.get(output.suffix.lower() if output else "", Format.markdown)
        if form is Format.html:
            text = html.render(run, baseline)
        else:
            text = junit.render(run) if form is Format.junit else markdown.render(run, limit)

    # HTML and XML declare UTF-8, whatever the locale.
    if output is None or str(output) == "-":
        sys.stdout.buffer.write(text.encode())
        return
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_bytes(text.encode())
    except OSError as error:
        raise cannot_write(str(output), error) from error
