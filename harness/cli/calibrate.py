"""`vram-harness calibrate`"""

import json
import os
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from harness.cli import options as o
from harness.errors import BadInput, MachineFault

if TYPE_CHECKING:
    from harness.calibration.draft import Draft


def command(
    output: Annotated[
        Path | None,
        typer.Option("--output", metavar="FILE", help="The profile; by default NAME.yaml."),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
    out: o.Out = None,
    python: o.Python = None,
    emulate: o.Emulate = None,
    real: o.Real = False,
    dirty_wait: o.DirtyWait = 30.0,
    as_json: o.AsJson = False,
) -> None:
    """Measure a GPU, and write the profile with which --emulate stands in for it."""
    from harness.calibration.draft import draft_profile, profile_name
    from harness.calibration.readings import take_readings
    from harness.report import wording
    from harness.report.terminal import console, text
    from harness.results.folder import RunFolder
    from harness.run.session import Options, open_session
    from harness.workloads.checkout import Checkout
    from harness.workloads.planner import Planner

    if out and out.suffix in (".yaml", ".yml"):
        raise BadInput(f"--out is the run folder. To name the profile, pass --output {out}")
    errors = console(stderr=True)
    planner = Planner(Checkout.around(Path.cwd()), python)
    with (
        open_session(Options(emulate, real, dirty_wait=dirty_wait)) as session,
        ExitStack() as stack,
    ):
        if output:
            _check_target(output, force)
        elif len(names := {gpu.name for gpu in session.machines[0].gpus}) == 1:
            _check_target(Path(f"{profile_name(names.pop(), session.emulated)}.yaml"), force)
        folder = stack.enter_context(
            RunFolder.held(out, "calibrate", session.box, session.emulated)
        )
        if session.notice:
            errors.print(text(session.notice, "yellow"))
        errors.print(text(f"Calibrating on {wording.hardware(folder.run)}"))
        readings = take_readings(session, folder, planner)
        draft = draft_profile(readings, session.emulated)

    output = output or Path(f"{draft.profile.name}.yaml")
    _write(draft.to_yaml(), output, force, spare=folder.path / "profile.yaml")
    _show(draft, readings.errors, output, folder.path, as_json)
    if as_json:
        document = {
            "path": str(output.absolute()),
            "run_dir": str(folder.path),
            "emulated": folder.run.emulated,
            "profile": draft.profile.model_dump(),
            "measured": draft.measured,
            "estimated": draft.estimated,
            "nearest": draft.nearest,
            "errors": readings.errors,
        }
        print(json.dumps(document, indent=1))


def _check_target(file: Path, force: bool) -> None:
    """Before measuring, so that no time on the GPU is wasted."""
    if file.is_dir():
        raise BadInput(f"{file} is a folder; give --output a file, such as card.yaml")
    if os.path.lexists(file) and not force:
        raise BadInput(f"{file} exists. Name another file with --output, or pass --force.")
    folder = next(parent for parent in file.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise BadInput(f"cannot write {file}: {folder} is not a writable folder; change --output")


def _write(profile: str, file: Path, force: bool, spare: Path) -> None:
    try:
        if file.resolve() != spare.resolve():
            spare.write_text(profile, encoding="utf-8")
    except OSError as error:
        raise MachineFault(f"cannot write {spare}: {error.strerror}") from error
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("w" if force else "x", encoding="utf-8") as stream:
            stream.write(profile)
    except OSError as error:
        raise BadInput(f"cannot write {file}: {error.strerror}. A copy is {spare}") from error


def _show(draft: "Draft", errors: dict[str, str], file: Path, run: Path, stderr: bool) -> None:
    import shlex

    from rich.table import Table

    from harness.calibration.draft import is_size
    from harness.report.terminal import console, text
    from harness.units import format_size

    table = Table("constant", "value", "source", box=None, pad_edge=False)
    constants = draft.profile.constants()
    for key, source in draft.profile.sources.items():
        value = format_size(constants[key]) if is_size(key) else constants[key]
        origin = text(source, "yellow") if key in draft.estimated else text("measured")
        table.add_row(text(key), text(value), origin)
    out = console(stderr=stderr)
    out.print(table)
    out.print()
    for name, error in errors.items():
        out.print(text(f"The experiment `{name}` failed: {error}", "red"))
    box = shlex.quote(f"4x{os.path.join(os.curdir, file)}")
    for line in (
        draft.origin,
        f"{len(draft.measured)} constants measured, {len(draft.estimated)} estimated.",
        f"Readings and log: {run}",
        f"Wrote {file}. Use it with --emulate {box}",
    ):
        out.print(text(line), soft_wrap=True)
