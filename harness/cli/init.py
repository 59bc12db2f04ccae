"""`vram-harness init`"""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from harness.errors import BadInput, cannot_write

_STARTER = Path(__file__).parent.parent / "matrix" / "starter.yaml"
_DEFAULT = Path("matrix.yaml")


def command(
    path: Annotated[Path, typer.Argument(metavar="[FILE]", help="Where to write it.")] = _DEFAULT,
    source: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar="COMMAND",
            help="A vLLM or SGLang command line to compare cards for; - reads standard input.",
        ),
    ] = None,
) -> None:
    """Write a starter matrix, or the matrix for a server's command line."""
    file = path / _DEFAULT if path.is_dir() else path
    if file.exists() or file.is_symlink():
        raise BadInput(f"{file} already exists; name another file")
    if source is None:
        _write(file, _STARTER.read_bytes())
    else:
        _write_deployment(file, sys.stdin.read() if source == "-" else source)
    print(f"Wrote {file}. Next: vram-harness run {shlex.quote(str(file))}")


def _write_deployment(file: Path, command_line: str) -> None:
    from harness.deployment.draft import matrix_text, remarks
    from harness.deployment.reading import read_command_line
    from harness.matrix import load_matrix
    from harness.report.terminal import console, text

    deployment = read_command_line(command_line)
    _write(file, matrix_text(deployment, file.parent).encode(errors="replace"))
    errors = console(stderr=True)
    for remark in remarks(deployment):
        errors.print(text(remark))
    try:
        load_matrix(file)
    except BadInput as error:  # Such as a model folder that only the production machine has.
        errors.print(text(f"Correct this before you run it: {error}", "yellow"))


def _write(file: Path, content: bytes) -> None:
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
    except OSError as error:
        raise cannot_write(str(file), error) from error
