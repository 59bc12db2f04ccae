"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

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
AsJson = Annotated[bool, Option("--json", help="One JSON document on stdout; the rest on stderr.")]
