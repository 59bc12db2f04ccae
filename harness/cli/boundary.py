"""`vram-harness boundary`"""

from typing import Annotated

import typer

import harness
from harness.cli import options as o


@o.launching("stacks")
def command(
    options: "harness.Options",
    matrix: o.MatrixPath,
    param: Annotated[
        str | None, typer.Option(metavar="KEY", help="By default, what the matrix declares.")
    ] = None,
    between: Annotated[
        tuple[str, str] | None, typer.Option(metavar="LO HI", help="The ends of the range.")
    ] = None,
    step: Annotated[
        str | None, typer.Option(metavar="S", help="The distance between neighbouring values.")
    ] = None,
    repeat: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Run each side of an edge N times.")
    ] = None,
    keyword: o.Keyword = None,
    settings: o.SetOptions = None,
    as_json: o.AsJson = False,
) -> None:
    """Find the value of a parameter at which each case stops fitting."""
    from harness.cli.searches import load_for_search, show

    searched = [f"{param}={between[0]}"] if param and between else []
    loaded = load_for_search(matrix, settings or (), searched)
    searches = harness.find_boundaries(
        loaded, param, between, options, k=keyword, step=step, repeat=repeat
    )
    dumps = [search.model_dump(mode="json") for search in searches]
    document = {
        "launches": sum(search.launches for search in searches),
        "boundaries": [boundary for dump in dumps for boundary in dump["boundaries"]],
        "searches": dumps,
    }
    raise typer.Exit(show(harness.open_run(str(searches[0].run_dir)), searches, document, as_json))
