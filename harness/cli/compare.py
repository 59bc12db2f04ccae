"""`vram-harness compare`"""

from pathlib import Path
from typing import Annotated

import typer

from harness.cli import options as o


def command(
    base: Annotated[
        Path, typer.Argument(metavar="BASE_RUN", help="A run folder or baseline file.")
    ],
    new: Annotated[Path, typer.Argument(metavar="NEW_RUN", help="A run folder.")],
    force: o.Force = False,
    strict: o.Strict = False,
    as_json: o.AsJson = False,
) -> None:
    """Say whether a run's memory is worse than another's, and why."""
    from harness.compare.baseline import Baseline
    from harness.compare.comparison import compare
    from harness.errors import ExitCode
    from harness.report.comparison import coverage, print_comparison
    from harness.report.terminal import console, text
    from harness.results.folder import open_run

    run = open_run(new)
    comparison = compare(Baseline.load(base), run, force, strict)
    out = console(stderr=as_json)
    out.print(coverage(comparison), style="bold")
    # Budgets need no baseline, so they hold even where the runs cannot be compared.
    broken = [(case, f) for case in run.cases for f in case.findings if f.kind == "budget"]
    for case, finding in broken:
        out.print(text(f"{case.id}: {finding.message}", "red"))
    print_comparison(out, comparison, introduced=True)
    if as_json:
        print(comparison.model_dump_json(indent=1))
    raise typer.Exit(ExitCode.FINDING if broken else comparison.exit_code)
