"""`vram-harness bisect commits`"""

from pathlib import Path
from typing import Annotated

import typer

import harness
from harness.cli import options as o


@o.launching("stacks")
def command(
    options: "harness.Options",
    matrix: o.MatrixPath,
    good: Annotated[str, typer.Option(metavar="REV", help="The commit that is better.")],
    bad: Annotated[str, typer.Option(metavar="REV", help="The one that is worse.")],
    repo: o.Repo = Path(),
    metric: o.MetricName = None,
    build: o.BuildCommand = None,
    borrow: o.Borrow = None,
    apply: o.Apply = None,
    fit: o.Fit = None,
    keyword: o.Keyword = None,
    settings: o.SetOptions = None,
    as_json: o.AsJson = False,
) -> None:
    """Find the commits that made memory worse, and the lines that grew."""
    from harness.cli.searches import show_one

    loaded = harness.load_matrix(matrix, settings or ())
    found = harness.bisect_commits(
        loaded,
        repo,
        good,
        bad,
        options,
        k=keyword,
        metric=metric,
        fit=fit or (),
        build=build,
        borrow=borrow,
        apply=apply or (),
    )
    raise typer.Exit(show_one(found, as_json))
