"""`vram-harness bisect params`"""

from typing import Annotated

import typer

import harness
from harness.cli import options as o


@o.launching("stacks")
def command(
    options: "harness.Options",
    matrix: o.MatrixPath,
    good: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="The setting that works. Repeats.")
    ] = None,
    bad: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="The one that does not. Repeats.")
    ] = None,
    metric: o.MetricName = None,
    margin: Annotated[
        str, typer.Option(metavar="SIZE", help="The headroom that a fix must leave.")
    ] = "0",
    keyword: o.Keyword = None,
    settings: o.SetOptions = None,
    as_json: o.AsJson = False,
) -> None:
    """Find which settings turn good into bad, and each smallest way back."""
    from harness.cli.searches import load_for_search, show_one

    loaded = load_for_search(matrix, settings or (), good or ())
    sides = []
    for option, assignments in (("--good", good), ("--bad", bad)):
        pairs = [loaded.cases[0].read_setting(each, option) for each in assignments or ()]
        sides.append(side := dict(pairs))
        if twice := [name for name, value in pairs if side[name] != value]:
            raise harness.BadInput(f"{option} gives {twice[0]} two values; keep one")
    found = harness.bisect_params(
        loaded, sides[0], sides[1], options, k=keyword, metric=metric, margin=margin
    )
    raise typer.Exit(show_one(found, as_json))
