"""`vram-harness trend` and `vram-harness prune`"""

from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

import harness
from harness.cli import options as o
from harness.cli.report import write_report


class TrendFormat(str, Enum):
    html = "html"
    markdown = "markdown"


def command(
    paths: Annotated[
        list[Path], typer.Argument(metavar="STORE|RUN...", help="A store, or run folders.")
    ],
    form: Annotated[
        TrendFormat | None,
        typer.Option(
            "--format", metavar="html|markdown", help="By default what --output's suffix says."
        ),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="By default stdout.")
    ] = None,
    repo: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="By default the one around here or the store."),
    ] = None,
    branch: Annotated[
        str | None, typer.Option(metavar="REV", help="Follow the first parents of this.")
    ] = None,
    matrix: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The matrix to name in bisect commands.")
    ] = None,
    as_json: o.AsJson = False,
) -> None:
    """Show each case's memory over commits, with its steps and slow creep."""
    from harness.errors import BadInput
    from harness.report.terminal import console, text
    from harness.report.trend.terminal import print_trend

    to_file = output is not None and str(output) != "-"
    if as_json and (form or output) and not to_file:
        raise BadInput("--json takes stdout, so name a file for the report with --output")
    trend = harness.read_trend(paths, repo, branch=branch, matrix=matrix)
    if form or output:
        from harness.report.formats import html
        from harness.report.formats.html import trend as page
        from harness.report.trend import markdown

        implied = output and output.suffix.lower() in html.SUFFIXES
        as_page = form == TrendFormat.html if form else implied
        write_report(page.render(trend) if as_page else markdown.render(trend), output)
    out = console(stderr=as_json or (bool(form or output) and not to_file))
    print_trend(out, trend)
    if to_file:
        out.print(text(f"\nWrote {output}"), soft_wrap=True)
    if as_json:
        print(trend.to_json())


def prune(
    store: Annotated[Path, typer.Argument(metavar="STORE", help="The folder of `--store`.")],
    keep: Annotated[
        int | None, typer.Option(metavar="N", min=0, help="Keep each lane's newest N runs.")
    ] = None,
    days: Annotated[
        float | None, typer.Option(metavar="D", min=0, help="Keep the runs of the last D days.")
    ] = None,
    repo: o.Repo = Path(),
    branch: Annotated[
        str | None,
        typer.Option(metavar="REV", help="The base of pull requests; by default the main branch."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
    as_json: o.AsJson = False,
) -> None:
    """Remove old runs from a store. Those that a branch's gate needs stay."""
    import json
    from dataclasses import asdict

    import msgspec

    from harness.report.terminal import console, text
    from harness.report.trend.terminal import print_cautions
    from harness.report.wording import plural
    from harness.units import format_size

    done = harness.prune_store(store, repo, keep=keep, days=days, branch=branch, dry_run=dry_run)
    verb, size = "Would remove" if dry_run else "Removed", format_size(done.freed_bytes)
    lines = [f"{verb} {file}" for file in done.removed if dry_run]
    lines += (f"Kept {file}, the baseline of {name}" for file, name in done.baselines.items())
    lines.append(f"{verb} {plural(len(done.removed), 'run')} ({size}), leaving {done.kept}.")
    console(stderr=as_json).print(text("\n".join(lines)), soft_wrap=True)
    print_cautions(console(stderr=as_json), [], done.skipped)
    if as_json:
        print(json.dumps(asdict(done), default=msgspec.to_builtins))
