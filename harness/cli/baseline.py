"""`vram-harness baseline`"""

from pathlib import Path
from typing import Annotated

import typer


def command(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A run folder.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE")] = Path(
        "vram-baseline.yaml"
    ),
    prune: Annotated[bool, typer.Option(help="Drop the cases that the run lacks.")] = False,
) -> None:
    """Write or update a baseline file. Committing it is how an increase is accepted."""
    from harness.compare.update import updated_baseline
    from harness.errors import BadInput
    from harness.results.folder import open_run, replace_file

    if output.is_dir() or output.name == "run.json":
        raise BadInput(f"{output} is not a baseline file; give --output a file such as base.yaml")
    baseline = updated_baseline(output, open_run(run), prune)
    replace_file(output, baseline.to_yaml().rstrip("\n"))
    print(f"{output} holds {len(baseline.cases)} case{'' if len(baseline.cases) == 1 else 's'}")
