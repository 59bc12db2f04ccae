"""`vram-harness bisect releases`"""

from typing import Annotated

import typer

import harness
from harness.cli import options as o


@o.launching("stacks", "python")
def command(
    options: "harness.Options",
    matrix: o.MatrixPath,
    package: Annotated[str, typer.Option(metavar="NAME", help="Its name on the package index.")],
    good: Annotated[str, typer.Option(metavar="VERSION", help="One end.")],
    bad: Annotated[str, typer.Option(metavar="VERSION", help="The other, older or newer.")],
    metric: o.MetricName = None,
    fit: o.Fit = None,
    keyword: o.Keyword = None,
    settings: o.SetOptions = None,
    as_json: o.AsJson = False,
) -> None:
    """Find the releases of a package that made memory worse, or better."""
    from harness.cli.searches import load_for_search, show_one
    from harness.search.releases import version_parameter

    parameter = version_parameter(matrix, package)
    loaded = load_for_search(matrix, settings or (), [f"{parameter}=0"] if parameter else [])
    found = harness.bisect_releases(
        loaded, package, good, bad, options, k=keyword, metric=metric, fit=fit or ()
    )
    raise typer.Exit(show_one(found, as_json))
