"""Options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from harness.errors import ExitCode

MatrixPath = Annotated[Path, Argument(metavar="MATRIX", help="A matrix file.")]
Keyword = Annotated[
    str | None, Option("-k", metavar="TEXT", help="Only matching cases; takes and, or, not.")
]
SetOptions = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Override a parameter. Repeats.")
]
Out = Annotated[
    Path | None, Option("--out", metavar="DIR", help="The run folder; by default in vram-runs/.")
]
Python = Annotated[
    str | None, Option("--python", metavar="PATH", help="The workload's interpreter.")
]
Emulate = Annotated[
    str | None,
    Option("--emulate", metavar="BOX", help="Emulate GPUs: 4xL4, 2xH100, 4x./profile.yaml."),
]
Real = Annotated[bool, Option("--real", help="Fail rather than emulate.")]
RayAddress = Annotated[
    str | None, Option("--ray-address", metavar="ADDRESS", help="Join this Ray cluster.")
]
DirtyWait = Annotated[
    float,
    Option("--dirty-wait", metavar="SECONDS", min=0, help="How long to wait for a GPU in use."),
]
Resume = Annotated[
    bool, Option("--resume", help="Keep what the run in --out, or the latest one, has finished.")
]
Jobs = Annotated[
    int | None, Option("--jobs", "-j", metavar="N", min=1, help="Launch up to N points at once.")
]
Stacks = Annotated[bool, Option("--stacks", help="Record which Python lines allocate.")]
Force = Annotated[bool, Option("--force", help="Compare even across GPUs, drivers or emulation.")]
Strict = Annotated[bool, Option("--strict", help="Exit 4 if the baseline lacks a case.")]
AsJson = Annotated[bool, Option("--json", help="One JSON document on stdout; the rest on stderr.")]
MetricName = Annotated[
    str | None, Option("--metric", metavar="NAME", help="Follow a metric instead of an OOM.")
]
Repo = Annotated[Path, Option("--repo", metavar="DIR", help="The git repository.")]
BuildCommand = Annotated[
    str | None, Option("--build", metavar="COMMAND", help="A shell command to run in each commit.")
]
Borrow = Annotated[
    str | None,
    Option(
        "--borrow",
        metavar="PACKAGE[==VERSION]",
        help="Take compiled parts and dependencies from its released wheels.",
    ),
]
Apply = Annotated[
    list[str] | None,
    Option(
        "--apply", metavar="PATCH", help="A patch, or a commit, to add to each commit. Repeats."
    ),
]
Fit = Annotated[
    list[str] | None,
    Option("--fit", metavar="KEY=VALUE", help="A setting at which both ends fit. Repeats."),
]

#: The flag and the default of each field of `Options`.
_FIELDS = {
    "out": (Out, None),
    "python": (Python, None),
    "emulate": (Emulate, None),
    "real": (Real, False),
    "ray_address": (RayAddress, None),
    "dirty_wait": (DirtyWait, 30),
    "resume": (Resume, False),
    "stacks": (Stacks, False),
    "jobs": (Jobs, None),
}


def launching(*but: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Gives a command the flags of `Options`, less those named, as its first argument."""
    names = [name for name in _FIELDS if name not in but]

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def with_options(**given: Any) -> None:
            from harness import Options

            try:
                command(Options(**{name: given.pop(name) for name in names}), **given)
            except KeyboardInterrupt:
                raise Exit(ExitCode.INTERRUPTED) from None  # Click would exit 1.

        own = list(inspect.signature(command).parameters.values())[1:]
        for name in names:
            flag, default = _FIELDS[name]
            own.append(inspect.Parameter(name, own[0].kind, annotation=flag, default=default))
        vars(with_options)["__signature__"] = inspect.Signature(own)
        with_options.__annotations__ = {each.name: each.annotation for each in own}
        return with_options

    return decorate
