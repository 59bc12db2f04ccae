"""Chooses a case's interpreter, and puts its launch together."""

import os
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from harness.cache import key_of
from harness.emulator.stand_ins import COMPILES_VARIABLE
from harness.errors import BadInput
from harness.injected.probe.protocol import ROUND_VARIABLE, STACKS_VARIABLE
from harness.matrix import Case, Workload
from harness.matrix.kinds import workload_kinds
from harness.models import local_model
from harness.workloads.checkout import Checkout
from harness.workloads.launch import Launch, Process, Value
from harness.workloads.model_files import prepare

#: The suffixes of files that a workload runs and never writes.
CODE = (".py", ".sh")


class LaunchHost(Protocol):
    """The machine that a launch is for."""

    def python(self, requires: tuple[str, ...], base: Path) -> str: ...


@dataclass(frozen=True)
class Planner:
    checkout: Checkout
    #: From `--python`, which outranks the matrix.
    python: str | None = None
    echo: tuple[int, int] | None = None
    #: Record which Python lines allocate.
    stacks: bool = False
    #: Stands for the GPUs and the environment. A result is reused only for the same.
    machine: str = ""
    #: The release that the checkout borrows from.
    borrowed: str | None = None
    #: The only metric that is wanted.
    until: str | None = None
    #: By `Case.box`, what takes the place of `machine`.
    machines: Mapping[str | None, str] = field(default_factory=dict, compare=False)
    _commits: dict[Path, str | None] = field(default_factory=dict, compare=False, repr=False)

    def host_memory(self, case: Case) -> int:
        """What to reserve of the host's memory for the case."""
        kind = workload_kinds()[case.workload.kind]
        instances = case.params.get("instances", 1) if "instances" in kind.parameters else 1
        return int(case.host_memory or case.gpus * instances * kind.host_memory)

    def fingerprint(self, case: Case) -> str:
        """Equal for two launches that run the same thing, so that one's result can be reused."""
        what = (case.id, case.params, self._resolve(case, ""), self.python, self.stacks)
        return key_of(what, self.commits(case), self.machine_of(case))

    def machine_of(self, case: Case) -> str:
        return self.machines.get(case.box, self.machine)

    def commits(self, case: Case) -> list[str]:
        """Of the tree under test, then of any other repository that holds the workload."""
        files = self.named_files(case)
        folders = [
            Path(self._resolve(case, "").cwd),
            *(f.parent for f in files if f.suffix in CODE),
        ]
        for folder in folders:
            if folder not in self._commits and folder.is_dir():
                self._commits[folder] = Checkout.around(folder).commit
        found = [self.checkout.commit, *map(self._commits.get, folders)]
        return list(dict.fromkeys(filter(None, found)))

    def named_files(self, case: Case) -> list[Path]:
        """The files that the command, its variables or the model name."""
        workload = self._resolve(case, "")
        words = [
            part
            for word in (*workload.run, *workload.load, *workload.env.values())
            for part in {word, *re.split(r"[\s=;]", word)}
        ]
        paths = [Path(workload.cwd, word) for word in sorted(words)]
        if workload.kind != "command" and (model := local_model(case.params["model"], case.base)):
            paths += sorted(model.glob("*config.json"))
        return list(filter(os.path.isfile, paths))

    def launch(self, case: Case, host: LaunchHost) -> Launch:
        """The processes, variables and files that run the case on this host."""
        workload = self._resolve(case, "")
        named = self._named_python(case, workload)
        python = named or host.python(tuple(workload.requires), case.base)
        workload = self._resolve(case, python)

        kind = workload_kinds()[workload.kind]
        processes, env = kind.processes(case, workload, python), kind.environment(case)
        several = len(processes) > 1 or (workload.launch == "per_rank" and case.gpus > 1)
        if several and "OMP_NUM_THREADS" not in os.environ:
            env["OMP_NUM_THREADS"] = "1"  # As torchrun does.
        if workload.requires and not named:
            # uv compiles nothing, so without bytecode each process would spend a minute importing.
            env["PYTHONDONTWRITEBYTECODE"] = ""
        if self.stacks:
            env[STACKS_VARIABLE] = str(self.checkout.path)
            env.pop(COMPILES_VARIABLE, None)  # A replay has a compile's memory, but not its lines.
        if workload.round:
            env[ROUND_VARIABLE] = workload.round
        if size := case.params.get("cotenant"):
            argv: list[Value] = [python, "-m", "vram_scripts.cotenant", str(size)]
            processes.insert(0, Process("cotenant", argv, stage=0))

        attachments, notes = prepare(kind.attachments(case), case)
        in_place = workload.kind == "command" or workload.load or case.workload.cwd != "."
        return Launch(
            processes=processes,
            gpus=case.gpus,
            python=python,
            needs=kind.package,
            env=env | workload.env | ({} if in_place else _search_paths(workload)),
            cwd=Path(workload.cwd) if in_place else None,
            activate=bool(named or workload.requires),
            attachments=attachments,
            notes=tuple(notes),
            timeout=case.timeout,
            echo=self.echo,
            # Only of one engine is it known which phases are yet to come.
            until=self.until
            if workload.kind != "command" and case.params.get("instances", 1) == 1
            else None,
        )

    def _resolve(self, case: Case, python: str) -> Workload:
        return case.resolve(python, self.checkout.path, self.checkout.commit)

    def _named_python(self, case: Case, workload: Workload) -> str | None:
        if self.python and workload.requires != case.workload.requires:
            raise BadInput(
                "--python would run every case in one interpreter, but this matrix's `requires` "
                "depends on the case; drop one of them"
            )
        named = self.python or workload.python
        if named is None:
            return None
        found = shutil.which(os.path.expanduser(named))
        if found is None:
            raise BadInput(f"there is no Python interpreter at {named}; check --python or `python`")
        return os.path.abspath(found)


def _search_paths(workload: Workload) -> dict[str, str]:
    """Made absolute, since an engine runs in a folder of its own and would miss them silently."""
    return {
        name: os.pathsep.join(os.path.join(workload.cwd, part) for part in value.split(os.pathsep))
        for name in ("PYTHONPATH", "LD_LIBRARY_PATH")
        if (value := workload.env.get(name))
    }
