"""`--build`: a shell command for each commit, in a virtual environment that only it uses."""

import json
import os
import select
import shlex
import subprocess
import sysconfig
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from harness.cluster.pool import Cancelled
from harness.cluster.staging import workload_environ
from harness.cluster.tree import ProcessTree
from harness.errors import BadInput
from harness.matrix import Case, placeholders
from harness.matrix.location import suggest
from harness.matrix.parameters import BUILT_IN
from harness.search.revisions.history import Unusable
from harness.search.revisions.repository import unlocated
from harness.text import decode

#: Run by the workload's interpreter. The venv module alone would lose a parent venv's packages.
_CREATE = """
import json, site, sys, venv
venv.create(sys.argv[1], symlinks=True)
print(json.dumps([p for p in sys.path if p in (*site.getsitepackages(), site.USER_SITE)]))
"""


@dataclass(frozen=True)
class Overlay:
    """An empty environment, behind which the workload's own packages still show."""

    path: Path

    @classmethod
    def create(cls, path: Path, python: str) -> "Overlay":
        done = subprocess.run([python, "-c", _CREATE, path], capture_output=True, cwd="/")
        if done.returncode:
            raise BadInput(f"{python} cannot make an environment: {decode(done.stderr)[-300:]}")
        overlay, sites = cls(path), json.loads(done.stdout.splitlines()[-1])
        lines = "".join(f"import site; site.addsitedir({site!a})\n" for site in sites)
        # Sorted last, so that what the build installs as editable comes first.
        (overlay.site / "zz-vram-harness.pth").write_text(lines)
        return overlay

    @property
    def python(self) -> str:
        return str(self.path / "bin" / "python")

    @property
    def site(self) -> Path:
        return next(self.path.glob("lib/python*/site-packages"))


class Build:
    def __init__(self, command: str, case: Case) -> None:
        self.template = command.replace("${", "${{")  # The shell's, not a placeholder.
        known = [*BUILT_IN, "gpus", *case.params]
        try:
            self.names = placeholders.names(self.template)
        except ValueError as error:
            raise BadInput(f"--build: {error}") from error
        for name in self.names:
            if name not in known:
                raise BadInput(
                    f"--build: unknown placeholder {{{name}}}. {suggest(name, known)} "
                    "Write {{ and }} for plain braces."
                )

    def run(
        self,
        values: Mapping[str, object],
        checkout: Path,
        overlay: Overlay,
        env: Mapping[str, str],
        log: Path,
        cancelled: Callable[[], bool],
    ) -> None:
        words = {name: placeholders.fill_words([f"{{{name}}}"], values) for name in self.names}
        command = placeholders.fill(self.template, {k: shlex.join(v) for k, v in words.items()})
        env = unlocated(workload_environ() | dict(env))
        tools = overlay.path / "bin"
        # A bare `pip` further along PATH would install into the user's own environment.
        for name in ("pip", "pip3"):
            (tools / name).write_text(
                f'#!/bin/sh\nexec {shlex.quote(overlay.python)} -m pip "$@"\n'
            )
            (tools / name).chmod(0o755)
        path = [str(tools), env.get("PATH", os.defpath), sysconfig.get_path("scripts")]
        env |= {"VIRTUAL_ENV": str(overlay.path), "PATH": os.pathsep.join(path)}
        env |= {"UV_PYTHON": overlay.python, "UV_PROJECT_ENVIRONMENT": str(overlay.path)}

        log.parent.mkdir(parents=True, exist_ok=True)
        # Under a subreaper, so that no compiler outlives us.
        tree = ProcessTree("build", ["/bin/sh", "-c", command], env, checkout, log, (), None)
        while not tree.dead:
            if cancelled():
                tree.stop()
            if select.select([tree], [], [], 0.25)[0]:
                tree.read()
        if cancelled():
            raise Cancelled
        assert tree.exit
        if tree.exit.code != 0:
            last = decode(log.read_bytes()[-2000:]).strip().rpartition("\n")[2]
            raise Unusable(f"the build exited with {tree.exit.code}" + f": {last}" * bool(last))
