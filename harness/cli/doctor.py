"""`vram-harness doctor`"""

import typer

from harness.cli import options as o

_ABILITIES = {
    "real": "Real GPUs",
    "emulated": "Emulated GPUs",
    "run": "`run` (Ray)",
    "requires": "`requires`",
}
_STYLES = {"ok": "green", "note": "dim", "warn": "yellow", "fail": "bold red"}


def command(
    python: o.Python = None,
    emulate: o.Emulate = None,
    real: o.Real = False,
    as_json: o.AsJson = False,
) -> None:
    """Say what this machine can run, why not, and what to do about it."""
    import json
    from dataclasses import asdict

    from rich.table import Table
    from rich.text import Text

    from harness.doctor import Check, Doctor
    from harness.errors import ExitCode
    from harness.report.terminal import console, text
    from harness.run.session import Options

    out = console(stderr=as_json)

    def row(label: str, word: Text, detail: Text) -> None:
        grid = Table.grid()
        grid.add_column(width=15, overflow="fold")
        grid.add_column(width=10)
        grid.add_column(overflow="fold")
        grid.add_row(text(label), word, detail)
        out.print(grid)

    def tell(check: Check) -> None:
        detail = f"{check.detail}\n{check.fix}" if check.fix else check.detail
        row(check.name, text(check.status, _STYLES[check.status]), text(detail))

    found = Doctor(Options(emulate, real), python, tell).examine()
    out.print()
    answers = {True: text("yes", "green"), False: text("no", "red"), None: text("not tried")}
    for name, ability in found.abilities.items():
        row(_ABILITIES[name], answers[ability.works], text(ability.reason or ""))
    out.print()
    if found.ok:
        out.print(f"With these options, commands use {found.mode} GPUs.", style="bold green")
    else:
        out.print(f"With these options nothing can run on {found.mode} GPUs.", style="bold red")
    if as_json:
        print(json.dumps({"ok": found.ok, **asdict(found)}, indent=1))
    raise typer.Exit(ExitCode.OK if found.ok else ExitCode.MACHINE_FAULT)
