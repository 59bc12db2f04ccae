"""`vram-harness boundary`"""

from typing import Annotated

import typer

from harness.cli import options as o


def command(
    matrix: o.MatrixPath,
    param: Annotated[
        str | None, typer.Option(metavar="KEY", help="By default, what the matrix declares.")
    ] = None,
    between: Annotated[
        tuple[str, str] | None, typer.Option(metavar="LO HI", help="The ends, which are both run.")
    ] = None,
    step: Annotated[
        str | None, typer.Option(metavar="S", help="The distance between neighbouring values.")
    ] = None,
    repeat: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Run each side of an edge N times.")
    ] = None,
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
    """Find the value of a parameter at which each case stops fitting."""
    from dataclasses import replace

    from harness.cli.searches import load_for_search, run_search, show
    from harness.errors import BadInput
    from harness.run.session import Options
    from harness.search.boundary import Question, answer, declared, distinct

    searched = [f"{param}={between[0]}"] if param and between else []
    loaded = load_for_search(matrix, settings or (), searched)
    cases = loaded.select(keyword)
    if param and between:
        questions = distinct(Question.of(case, param, *between, step) for case in cases)
    elif param or between or step or not (questions := declared(cases)):
        raise BadInput("say what to search, with --param KEY --between LO HI")
    questions = [replace(question, repeat=repeat or question.repeat) for question in questions]

    ends = [case for question in questions for case in question.ends]
    options = Options(emulate, real, ray_address, dirty_wait)
    searches, run = run_search(
        loaded, "boundary", ends, options, python, out, resume, lambda r: answer(r, questions, jobs)
    )
    dumps = [search.model_dump(mode="json") for search in searches]
    document = {
        "launches": sum(search.launches for search in searches),
        "boundaries": [boundary for dump in dumps for boundary in dump["boundaries"]],
        "searches": dumps,
    }
    raise typer.Exit(show(run, searches, document, as_json))
