"""`vram-harness pipeline`, and for each CI service the commands that its steps run."""

import inspect
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from harness.ci import SERVICES, service
from harness.cli import options as o

if TYPE_CHECKING:
    from harness.ci.stage import Stage

_Lane = Annotated[str, Argument(metavar="LANE", help="The key of a matrix on one kind of GPU.")]
_Rest = Annotated[list[str], Argument(metavar="-- ARGUMENT...")]


def _taking_stage(
    action: Callable[["Stage", bool], int], step_of: str | None = None
) -> Callable[..., None]:
    """A step is given the options that made it, and so arrives at the same stage."""

    def command(
        context: typer.Context,
        matrices: Annotated[list[Path], Argument(metavar="MATRIX...", help="Matrix files.")],
        ci: Annotated[
            str, Option(metavar="SERVICE", help=f"{' or '.join(SERVICES)}.")
        ] = "buildkite",
        on: Annotated[str, Option(metavar="KIND", help="emulated, real or both.")] = "both",
        queues: Annotated[
            list[str] | None,
            Option("--queue", metavar="GPUS=NAME", help="A GPU queue, or labels. Repeats."),
        ] = None,
        cpu_queue: Annotated[
            str | None, Option(metavar="NAME", help="The queue, or labels, for all other steps.")
        ] = None,
        cases_per_shard: Annotated[
            int, Option(min=1, metavar="N", help="How many cases one job runs.")
        ] = 8,
        max_jobs: Annotated[
            int, Option(min=3, metavar="N", help="Shards grow to stay within this many jobs.")
        ] = 500,
        baselines: Annotated[
            Path, Option(metavar="DIR", help="Committed baselines; .github/baselines on GitHub.")
        ] = Path(".buildkite/baselines"),
        store: Annotated[
            Path | None, Option(metavar="DIR", help="Keep runs in this folder of the CPU agents'.")
        ] = None,
        find_build: Annotated[
            str | None, Option(metavar="COMMAND", help="Prints the id of $VRAM_COMMIT's build.")
        ] = None,
        step_template: Annotated[
            Path | None,
            Option(metavar="FILE", help="Your containers, conditions and set-up."),
        ] = None,
        key: Annotated[str, Option(metavar="TEXT", help="What step keys start with.")] = "vram",
        harness: Annotated[
            str, Option(metavar="PATH", help="Where vram-harness is on the agents.")
        ] = "vram-harness",
        build: Annotated[
            str | None, Option(metavar="COMMAND", help="What a bisect runs in each commit.")
        ] = None,
        install: Annotated[
            str | None,
            Option(metavar="SOURCE", help="GitHub: the git URL or folder to install it from."),
        ] = None,
        branches: Annotated[
            list[str] | None,
            Option("--branch", metavar="NAME", help="GitHub: a branch to measure. Repeats."),
        ] = None,
        python: o.Python = None,
        emulate: o.Emulate = None,
        keyword: o.Keyword = None,
        settings: o.SetOptions = None,
        strict: o.Strict = False,
        as_json: o.AsJson = False,
    ) -> None:
        given: dict[str, Any] = locals()
        given |= {name: tuple(given[name] or ()) for name in ("queues", "settings", "branches")}
        given["ci"] = step_of or ci
        from harness.ci.stage import Stage

        source = context.get_parameter_source("baselines")
        if not step_of and source and source.name == "DEFAULT":
            given["baselines"] = service(ci).BASELINES
        stage = Stage(**{field.name: given[field.name] for field in fields(Stage)})
        raise typer.Exit(action(stage, as_json))

    command.__doc__ = action.__doc__
    if step_of:
        own = inspect.signature(command).parameters.values()
        vars(command)["__signature__"] = inspect.Signature([p for p in own if p.name != "ci"])
    return command


@_taking_stage
def command(stage: "Stage", as_json: bool) -> int:
    """Print Buildkite steps, or a GitHub workflow, to gate a build on these matrices."""
    ci = service(stage.ci)
    print(ci.definition(stage, as_json).rstrip("\n"))
    for caution in ci.cautions(stage):
        typer.secho(caution, fg="yellow", err=True)
    return 0


def _steps_of(name: str) -> typer.Typer:
    app = typer.Typer(help=f"What the steps from `pipeline --ci {name}` run.", no_args_is_help=True)

    @app.callback()
    def in_checkout(context: typer.Context) -> None:
        from harness.ci.history import trusted_checkout

        context.with_resource(trusted_checkout())

    def baseline(stage: "Stage", as_json: bool) -> int:
        """Find each matrix's committed baseline, or its merge base's run."""
        return service(name).find_baselines(stage)

    def run(lane: _Lane, step: Annotated[str, Argument(metavar="STEP")], arguments: _Rest) -> None:
        """Run this job's shard against the baseline, and pack it for the gate."""
        raise typer.Exit(service(name).run_shard(lane, step, arguments))

    def gate(stage: "Stage", as_json: bool) -> int:
        """Merge the shards, annotate the build, and offer a bisect."""
        return service(name).close(stage)

    def bisect(lane: _Lane, arguments: _Rest) -> None:
        """Run `bisect commits`, and annotate the build with its answer."""
        raise typer.Exit(service(name).run_bisect(lane, arguments))

    app.command("baseline")(_taking_stage(baseline, name))
    app.command("run")(run)
    app.command("gate")(_taking_stage(gate, name))
    app.command("bisect")(bisect)
    return app


STEPS = {name: _steps_of(name) for name in SERVICES}
steps = STEPS["buildkite"]
