"""`vram-harness bisect commits`"""

from pathlib import Path
from typing import Annotated

import typer

from harness.cli import options as o
from harness.cli.bisect import flags


def command(
    matrix: o.MatrixPath,
    good: Annotated[str, typer.Option(metavar="REV", help="The commit that is better.")],
    bad: Annotated[str, typer.Option(metavar="REV", help="The one that is worse.")],
    repo: Annotated[Path, typer.Option(metavar="DIR", help="The git repository.")] = Path(),
    metric: flags.Metric = None,
    build: Annotated[
        str | None, typer.Option(metavar="COMMAND", help="A shell command to run in each commit.")
    ] = None,
    apply: Annotated[
        list[str] | None,
        typer.Option(metavar="PATCH", help="A patch, or a commit, to add to each. Repeats."),
    ] = None,
    fit: flags.Fit = None,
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
    """Find the commits that made memory worse, and the lines that grew."""
    from contextlib import closing

    from harness.cli.bisect.revisions import bisect_and_show, one_case, read_fit
    from harness.cluster.scratch import Scratch
    from harness.matrix import load_matrix
    from harness.run.session import Options
    from harness.search.commits import Commits
    from harness.search.difference import check_metric
    from harness.search.revisions.build import Build
    from harness.search.revisions.repository import Repository
    from harness.search.revisions.worktree import Patch

    check_metric(metric)
    loaded = load_matrix(matrix, settings or ())
    case = one_case(loaded, keyword)
    repository = Repository.open(repo.expanduser())
    patches = [Patch.read(name, repository) for name in apply or ()]
    builder = Build(build, case) if build else None
    with closing(Scratch()) as scratch:
        code = bisect_and_show(
            loaded,
            case,
            Commits(repository, good, bad, scratch.path, python, builder, patches),
            str(repository.root),
            metric=metric,
            fit=read_fit(case, fit or ()),
            jobs=jobs,
            options=Options(emulate, real, ray_address, dirty_wait),
            python=python,
            out=out,
            resume=resume,
            as_json=as_json,
        )
    raise typer.Exit(code)
