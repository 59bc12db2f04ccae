"""`vram-harness envs`"""

from typing import Annotated

import typer

from harness.cli import options as o

app = typer.Typer(help="The cached environments that `requires:` has built.", no_args_is_help=True)


@app.command("list")
def list_environments(as_json: o.AsJson = False) -> None:
    """Show each environment, its size and when it was last used."""
    import json

    from harness.packages.environments import environments
    from harness.report.terminal import console, plain_table, text
    from harness.units import format_size

    found = [(each, each.size) for each in environments()]
    if as_json:
        rows = [
            {
                "path": str(e.path),
                "requires": e.requires,
                "last_used": e.last_used.isoformat(),
                "bytes": size,
            }
            for e, size in found
        ]
        print(json.dumps({"environments": rows}))
        return
    table = plain_table(["name", "requires", "last used"], ["size"])
    for each, size in found:
        used = f"{each.last_used:%Y-%m-%d %H:%M}"
        table.add_row(text(each.path.name), text(" ".join(each.requires)), used, format_size(size))
    table.caption = "Sizes overlap: environments share files with each other and with uv's cache."
    console().print(table if found else "No environments.")


@app.command()
def prune(
    names: Annotated[
        list[str] | None, typer.Argument(help="Remove these, by name or by requirement.")
    ] = None,
    days: Annotated[float, typer.Option(min=0, help="Otherwise, those unused this long.")] = 30,
    everything: Annotated[bool, typer.Option("--all", help="Remove them all.")] = False,
) -> None:
    """Remove environments. One that a run is using stays."""
    from datetime import datetime, timedelta

    from harness.errors import BadInput
    from harness.packages.environments import environments

    found = environments()
    labels = [{each.path.name, *each.requires} for each in found]
    if unknown := set(names or ()).difference(*labels):
        raise BadInput(f"no environment is named {min(unknown)!r}; see `vram-harness envs list`")
    cutoff = datetime.now() - timedelta(days=0 if everything else days)
    for each, label in zip(found, labels, strict=True):
        if label.intersection(names) if names else each.last_used <= cutoff:
            print(f"{'Removed' if each.remove() else 'In use, so kept:'} {each.path.name}")
    print("`uv cache prune` frees the files that uv still keeps.")
