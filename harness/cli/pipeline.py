"""`vram-harness pipeline`, and the `buildkite` commands that its steps run."""

import json
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from harness.cli import options as o

if TYPE_CHECKING:
    from harness.ci.stage import Stage

steps = typer.Typer(help="What the steps from `pipeline` run.", no_args_is_help=True)

_Lane = Annotated[str, Argument(metavar="LANE", help="The key of a matrix on one kind of GPU.")]
_Rest = Annotated[list[str], Argument(metavar="-- ARGUMENT...")]


def _taking_stage(action: Callable[["Stage", bool], int]) -> Callable[..., None]:
    """A step is given the options that made it, and so arrives at the same stage."""

    def command(
        matrices: Annotated[list[Path], Argument(metavar="MATRIX...", help="Matrix files.")],
        on: Annotated[str, Option(metavar="KIND", help="emulated, real or both.")] = "both",
        queues: Annotated[
            list[str] | None,
            Option("--queue", metavar="GPUS=NAME", help="A GPU queue; by default gpu-N. Repeats."),
        ] = None,
        cpu_queue: Annotated[
            str | None, Option(metavar="NAME", help="The queue for all other steps.")
        ] = None,
        cases_per_shard: Annotated[
            int, Option(min=1, metavar="N", help="How many cases one job runs.")
        ] = 8,
        max_jobs: Annotated[
            int, Option(min=3, metavar="N", help="Shards grow to stay within this many jobs.")
        ] = 500,
        baselines: Annotated[
            Path, Option(metavar="DIR", help="Where committed baseline files are.")
        ] = Path(".buildkite/baselines"),
        store: Annotated[
            Path | None, Option(metavar="DIR", help="Keep runs in this folder of the CPU agents'.")
        ] = None,
        find_build: Annotated[
            str | None, Option(metavar="COMMAND", help="Prints the id of $VRAM_COMMIT's build.")
        ] = None,
        step_template: Annotated[
            Path | None,
            Option(metavar="FILE", help="Plugins, conditions and set-up for each step."),
        ] = None,
        key: Annotated[str, Option(metavar="TEXT", help="What step keys start with.")] = "vram",
        harness: Annotated[
            str, Option(metavar="PATH", help="Where vram-harness is on the agents.")
        ] = "vram-harness",
        build: Annotated[
            str | None, Option(metavar="COMMAND", help="What a bisect runs in each commit.")
        ] = None,
        python: o.Python = None,
        emulate: o.Emulate = None,
        keyword: o.Keyword = None,
        settings: o.SetOptions = None,
        strict: o.Strict = False,
        as_json: o.AsJson = False,
    ) -> None:
        given: dict[str, Any] = locals()
        given |= {"queues": tuple(queues or ()), "settings": tuple(settings or ())}
        from harness.ci.stage import Stage

        stage = Stage(**{field.name: given[field.name] for field in fields(Stage)})
        raise typer.Exit(action(stage, as_json))

    command.__doc__ = action.__doc__
    return command


@_taking_stage
def command(stage: "Stage", as_json: bool) -> int:
    """Print Buildkite steps that gate a build on these matrices."""
    from harness.ci.buildkite.markup import pipeline
    from harness.ci.buildkite.steps import stage_steps

    made = stage_steps(stage)
    print(json.dumps({"steps": made}, indent=1) if as_json else pipeline(made).rstrip("\n"))
    return 0


@steps.command("baseline")
@_taking_stage
def _baseline(stage: "Stage", as_json: bool) -> int:
    """Find each matrix's committed baseline, or its merge base's run."""
    from harness.ci.buildkite.baselines import find_baselines

    return find_baselines(stage)


@steps.command("run")
def _run(lane: _Lane, step: Annotated[str, Argument(metavar="STEP")], arguments: _Rest) -> None:
    """Run this job's shard against the baseline, and pack it for the gate."""
    from harness.ci.buildkite.jobs import run_shard

    raise typer.Exit(run_shard(lane, step, arguments))


@steps.command("gate")
@_taking_stage
def _gate(stage: "Stage", as_json: bool) -> int:
    """Merge the shards, annotate the build, and offer a bisect."""
    from harness.ci.buildkite.gate import close

    return close(stage)


@steps.command("bisect")
def _bisect(lane: _Lane, arguments: _Rest) -> None:
    """Run `bisect commits`, and annotate the build with its answer."""
    from harness.ci.buildkite.jobs import run_bisect

    raise typer.Exit(run_bisect(lane, arguments))
