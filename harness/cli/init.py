"""`vram-harness init`"""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from harness.errors import BadInput, cannot_write

_STARTER = Path(__file__).parent.parent / "matrix" / "starter.yaml"
_DEFAULT = Path("matrix.yaml")


def command(
    path: Annotated[Path, typer.Argument(metavar="[FILE]", help="Where to write it.")] = _DEFAULT,
) -> None:
    """Write a starter matrix, which runs on one GPU or on none."""
    file = path / _DEFAULT if path.is_dir() else path
    if file.exists() or file.is_symlink():
        raise BadInput(f"{file} already exists; name another file")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(_STARTER.read_bytes())
    except OSError as error:
        raise cannot_write(str(file), error) from error
    print(f"Wrote {file}. Next: vram-harness run {shlex.quote(str(file))}")
