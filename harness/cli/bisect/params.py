"""`vram-harness bisect params`"""

from typing import Annotated

import typer

from harness.cli import options as o


def command(
    matrix: o.MatrixPath,
    good: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="The setting that works. Repeats.")
    ] = None,
    bad: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="The one that does not. Repeats.")
    ] = None,
    metric: Annotated[
        str | None, typer.Option(metavar="NAME", help="Follow a regression instead of an OOM.")
    ] = None,
    margin: Annotated[
        str, typer.Option(metavar="SIZE", help="The headroom that a fix must leave.")
    ] = "0",
    jobs: o.Jobs = None,
    keyword: o.Keyword = None,
    settings: o.SetOptions = None,
    out: o.Out = None,
    python: o.Python = None,
    emulate: o.Emulate = None,
    real: o.Real = False,
    ray_address: o.RayAddress = None,
    dirty_wait: o.DirtyWait = 30,
    resume: o.Resume = False,
    as_json: o.AsJson = False,
) -> None:
    """Find which settings turn good into bad, and each smallest way back."""
    from harness.cli.searches import load_for_search, run_search, show
    from harness.errors import BadInput
    from harness.matrix.location import sample
    from harness.run.session import Options
    from harness.search.difference import Difference, check_metric
    from harness.search.params import bisect_params, read_margin

    check_metric(metric)
    room = read_margin(margin)
    loaded = load_for_search(matrix, settings or (), good or ())
    cases = loaded.select(keyword)
    sides = []
    for option, assignments in (("--good", good), ("--bad", bad)):
        pairs = [cases[0].read_setting(assignment, option) for assignment in assignments or ()]
        sides.append(side := dict(pairs))
        if twice := [name for name, value in pairs if side[name] != value]:
            raise BadInput(f"{option} gives {twice[0]} two values; keep one")
    # A matrix's axis is no choice between cases once both sides set it.
    both = sides[0].keys() & sides[1].keys()
    if len(ids := list(dict.fromkeys(case.apart_from(both).id for case in cases))) > 1:
        raise BadInput(f"bisect params takes one case; choose with -k or --set from {sample(ids)}")

    search, run = run_search(
        loaded,
        "params",
        Difference.of(cases[0], *sides).ends,
        Options(emulate, real, ray_address, dirty_wait),
        python,
        out,
        resume,
        lambda runner: bisect_params(runner, cases[0], sides[0], sides[1], metric, room, jobs),
    )
    raise typer.Exit(show(run, [search], search.model_dump(mode="json"), as_json))
