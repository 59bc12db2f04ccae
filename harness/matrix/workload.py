"""What a case runs."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from harness.matrix.placeholders import fill, fill_words

LaunchMode = Literal["per_rank", "once"]
CompileCache = Literal["cold", "warm"]
ServingMode = Literal["offline", "server"]
#: Stands for `{port}` in a filled workload, until the node has picked one.
FREE_PORT = "@VRAM_FREE_PORT@"


@dataclass(frozen=True)
class Workload:
    """As written, with placeholders, until `Case.resolve` fills them."""

    kind: str
    run: list[str] = field(default_factory=list)
    #: How a command starts. An engine starts its ranks in its own way.
    launch: LaunchMode = "once"
    cwd: str = "."
    env: dict[str, str] = field(default_factory=dict)
    requires: list[str] = field(default_factory=list)
    python: str | None = None
    compile_cache: CompileCache = "cold"
    #: As `MODULE:FUNCTION`, the function whose every call is a round.
    round: str | None = None
    #: For an engine. A command is a server if it has `ready`.
    mode: ServingMode = "offline"
    #: The URL that answers once the server is up.
    ready: str | None = None
    #: The command that sends the server one round of requests.
    load: list[str] = field(default_factory=list)

    def filled(self, values: Mapping[str, Any], base: Path) -> "Workload":
        python = self.python and fill(self.python, values)
        return replace(
            self,
            run=fill_words(self.run, values),
            ready=self.ready and fill(self.ready, values),
            load=fill_words(self.load, values),
            cwd=_absolute(fill(self.cwd, values), base),
            env={name: fill(value, values) for name, value in self.env.items()},
            requires=fill_words(self.requires, values),
            # A bare name is looked up on PATH.
            python=_absolute(python, base) if python and "/" in python else python,
        )


def _absolute(path: str, base: Path) -> str:
    # Links stay: a virtual environment's python is one, and works only under its own name.
    return str(base / os.path.expanduser(path))
