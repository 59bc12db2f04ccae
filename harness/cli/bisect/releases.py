"""`vram-harness bisect releases`"""

from typing import Annotated

import typer

from harness.cli import options as o
from harness.cli.bisect import flags


def command(
    matrix: o.MatrixPath,
    package: Annotated[str, typer.Option(metavar="NAME", help="Its name on the package index.")],
    good: Annotated[str, typer.Option(metavar="VERSION", help="One end.")],
    bad: Annotated[str, typer.Option(metavar="VERSION", help="The other, older or newer.")],
    metric: flags.Metric = None,
    fit: flags.Fit = None,
    jobs: o.Jobs = None,
    keyword: o.Keyword = None,
    settings: o.SetOptions = None,
    out: o.Out = None,
    emulate: o.Emulate = None,
    real: o.Real = False,
    ray_address: o.RayAddress = None,
    dirty_wait: o.DirtyWait = 30,
    resume: o.Resume = False,
    as_json: o.AsJson = False,
) -> None:
    """Find the releases of a package that made memory worse, or better."""
    from harness.cli.bisect.revisions import bisect_and_show, one_case, read_fit
    from harness.cli.searches import load_for_search
    from harness.run.session import Options
    from harness.search.difference import check_metric
    from harness.search.releases import Releases, version_parameter

    check_metric(metric)
    parameter = version_parameter(matrix, package)
    searched = [parameter] if parameter else []
    loaded = load_for_search(matrix, settings or (), [f"{name}=0" for name in searched])
    case = one_case(loaded, keyword, apart_from=searched)
    code = bisect_and_show(
        loaded,
        case,
        Releases(package, good, bad, case, parameter, local=not ray_address),
        package,
        metric=metric,
        fit=read_fit(case, fit or ()),
        jobs=jobs,
        options=Options(emulate, real, ray_address, dirty_wait),
        python=None,
        out=out,
        resume=resume,
        as_json=as_json,
    )
    raise typer.Exit(code)
