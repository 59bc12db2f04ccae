"""`vram-harness run`"""

from pathlib import Path
from typing import Annotated

import typer

from harness.cli import options as o


def command(
    matrix: o.MatrixPath,
    keyword: o.Keyword = None,
    settings: o.SetOptions = None,
    out: o.Out = None,
    python: o.Python = None,
    emulate: o.Emulate = None,
    real: o.Real = False,
    ray_address: o.RayAddress = None,
    dirty_wait: o.DirtyWait = 30,
    resume: o.Resume = False,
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
    repeat: Annotated[
        int, typer.Option(min=1, metavar="N", help="Run each case N times, to learn the noise.")
    ] = 1,
    stacks: o.Stacks = False,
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
    from harness.cli.output import Gate, announce, run_and_show
    from harness.compare.baseline import Baseline
    from harness.matrix import load_matrix
    from harness.report.progress import LiveProgress
    from harness.report.terminal import console, text
    from harness.results.folder import RunFolder
    from harness.run.runner import Runner
    from harness.run.session import Options, open_session
    from harness.run.sharding import Shard, share, taking, tasks_of, unsharded_notice
    from harness.workloads.checkout import Checkout
    from harness.workloads.planner import Planner

    with exit_codes_for_git(git_bisect):
        loaded = load_matrix(matrix, settings or ())
        selected = {case.id: case for case in loaded.select(keyword)}
        tasks = share(taking(tasks_of(list(selected.values())), gpus), Shard.parse(shard))
        cases = [task.case for task in tasks]
        questions = [question for task in tasks for question in task.questions]
        if shard is None and (notice := unsharded_notice()):
            console(stderr=True).print(text(notice, "yellow"))
        planner = Planner(Checkout.around(Path.cwd()), python, stacks=stacks)
        # With more shards than cases, some have nothing to compare.
        base = Baseline.load(baseline) if baseline and cases else None
        gate = Gate(base, force, repeat, frozenset(selected if shard or gpus else ()))
        with open_session(Options(emulate, real, ray_address, dirty_wait), loaded) as session:
            ends = [case for question in questions for case in question.ends]
            loaded.check_fits([*cases, *ends], session.widest)
            loaded.check_models(cases)
            session.check_workloads(cases, planner)
            start = RunFolder.resume if resume else RunFolder.create
            folder = start(out, loaded.name, session.box, session.emulated)
            if not settings:
                folder.set_aside_all_but({case.id for case in loaded.cases})
            if shard or gpus:
                folder.save_roster({name: case.params for name, case in selected.items()})
            announce(session, folder, len(cases))
            progress = LiveProgress(console(stderr=True), None if ends else len(cases) * repeat)
            runner = Runner(session.pool, folder, planner, progress)
            if resume and (kept := sum(runner.kept(case) is not None for case in cases)):
                console(stderr=True).print(f"Keeping the earlier results of {kept} of them")
            detail = detail or len(selected) == 1
            code = run_and_show(runner, cases, progress, as_json, detail, gate, questions)
        raise typer.Exit(git_code(code, runner.results.values()) if git_bisect else code)
