"""`vram-harness run`"""

from pathlib import Path
from typing import Annotated

import typer

import harness
from harness.cli import options as o
from harness.errors import ExitCode


@o.launching("jobs")
def command(
    options: "harness.Options",
    matrix: o.MatrixPath,
    keyword: o.Keyword = None,
    settings: o.SetOptions = None,
    shard: Annotated[
        str | None,
        typer.Option(metavar="I/N", help="Run one share of the cases; auto asks Buildkite."),
    ] = None,
    gpus: Annotated[
        str | None, typer.Option(metavar="N|LO-HI", help="Only cases that take this many GPUs.")
    ] = None,
    baseline: Annotated[
        Path | None,
        typer.Option(metavar="RUN", help="Fail on regressions against this run or baseline file."),
    ] = None,
    force: o.Force = False,
    strict: o.Strict = False,
    repeat: Annotated[
        int, typer.Option(min=1, metavar="N", help="Run each case N times, to learn the noise.")
    ] = 1,
    repo: o.Repo = Path(),
    revs: Annotated[
        list[str] | None,
        typer.Option("--rev", metavar="REV", help="Run each case at this commit. Repeats."),
    ] = None,
    build: o.BuildCommand = None,
    borrow: o.Borrow = None,
    apply: o.Apply = None,
    git_bisect: Annotated[
        bool, typer.Option("--git-bisect", help="Exit as a `git bisect run` step should.")
    ] = False,
    detail: Annotated[
        bool, typer.Option("--detail", "-v", help="Also show ranks, phases and graphs.")
    ] = False,
    as_json: o.AsJson = False,
) -> None:
    """Run a matrix's cases, and check them against its expectations and budgets."""
    from harness.cli.git_codes import exit_codes_for_git, git_code
    from harness.cli.output import show_run
    from harness.compare.expectations import exit_code_of
    from harness.run.sharding import unsharded_notice

    with exit_codes_for_git(git_bisect):
        loaded = harness.load_matrix(matrix, settings or ())
        detail = detail or (not revs and len(loaded.select(keyword)) == 1)
        if strict and not baseline:
            typer.secho("There is no --baseline, so --strict cannot pass.", fg="yellow", err=True)
        if shard is None and (notice := unsharded_notice()):
            typer.secho(notice, fg="yellow", err=True)
        run = harness.run_matrix(
            loaded,
            options,
            k=keyword,
            baseline=baseline,
            force=force,
            strict=strict,
            repeat=repeat,
            shard=shard,
            gpus=gpus,
            repo=repo,
            revs=revs or (),
            build=build,
            borrow=borrow,
            apply=apply or (),
            on_finish=lambda run: show_run(
                run, as_json, detail, by_revision=len(set(revs or ())) > 1
            ),
        )
    # With no baseline at all, no case was compared.
    code = exit_code_of(run) or (ExitCode.INCONCLUSIVE if strict and not baseline else ExitCode.OK)
    raise typer.Exit(git_code(code, run.cases) if git_bisect else code)
