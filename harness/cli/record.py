"""`vram-harness record`"""

from typing import Annotated

import typer

from harness.cli import options as o


def command(
    argv: Annotated[list[str], typer.Argument(metavar="-- COMMAND...")],
    gpus: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="GPUs to take; by default all.")
    ] = None,
    round: Annotated[
        str | None,
        typer.Option(
            metavar="MODULE:FUNCTION",
            help="Count each call as a round, to find leaks. A script's own is __main__:NAME.",
        ),
    ] = None,
    out: o.Out = None,
    python: o.Python = None,
    emulate: o.Emulate = None,
    real: o.Real = False,
    stacks: o.Stacks = False,
    as_json: o.AsJson = False,
) -> None:
    """Run any command once, unchanged, and show where its GPU memory went."""
    from contextlib import ExitStack, nullcontext
    from pathlib import Path

    from harness.api import announce
    from harness.cli.output import run_and_show
    from harness.errors import BadInput
    from harness.matrix import Case, values
    from harness.results.folder import RunFolder
    from harness.run.replay import save_matrices
    from harness.run.runner import Runner
    from harness.run.session import Options, open_session
    from harness.workloads.checkout import Checkout
    from harness.workloads.planner import Planner

    try:
        round = round if round is None else values.function(round)
    except ValueError as error:
        raise BadInput(f"--round is {round!r}: {error}") from None
    planner = Planner(
        Checkout.around(Path.cwd()), python, echo=(2 if as_json else 1, 2), stacks=stacks
    )
    # Someone who records a script on a busy GPU means to; the neighbour is in the result.
    with open_session(Options(emulate, real, dirty_wait=None)) as session, ExitStack() as stack:
        if gpus and gpus > session.widest:
            raise BadInput(f"--gpus is {gpus}, but {session.box} has {session.widest}; lower it")
        every = 1 if session.machines[0].has_mig else session.widest
        case = Case.for_command(argv, gpus or every, Path.cwd(), round)
        session.check_workloads([case], planner)
        folder = stack.enter_context(RunFolder.held(out, "record", session.box, session.emulated))
        announce(session, folder, 1)
        assert session.local
        runner = Runner(session.local, folder, planner)
        code = run_and_show(runner, [case], nullcontext(), as_json, detail=True)
        for result in runner.results.values():
            box = emulate if emulate and "/" not in emulate else None
            for file in save_matrices(folder.path, result, box):
                typer.echo(f"The engine's arguments, as a matrix: {file}", err=True)
    raise typer.Exit(code)
