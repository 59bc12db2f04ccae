"""Chooses a case's interpreter, and puts its launch together."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from harness.errors import BadInput
from harness.matrix import Case
from harness.models import resolve_model
from harness.units import GiB
from harness.workloads import command, reference
from harness.workloads.checkout import Checkout
from harness.workloads.launch import Launch, Process, Value

#: Resident memory per rank with dummy weights, rounded up. A matrix's `host_memory` replaces it.
_HOST_MEMORY = {"command": GiB, "reference": GiB, "vllm": 4 * GiB}


@dataclass(frozen=True)
class Planner:
    checkout: Checkout
    #: From `--python`, which outranks the matrix.
    python: str | None = None
    echo: tuple[int, int] | None = None

    def host_memory(self, case: Case) -> int:
        ranks = case.gpus * (
            1 if case.workload.kind == "command" else case.params.get("instances", 1)
        )
        return int(case.host_memory or ranks * _HOST_MEMORY[case.workload.kind])

    def chosen_python(self, case: Case) -> str | None:
        """The interpreter that the user named, if any."""
        named = self.python or case.resolve("", self.checkout.path, self.checkout.commit).python
        if named is None:
            return None
        found = shutil.which(os.path.expanduser(named))
        if found is None:
            raise BadInput(f"there is no Python interpreter at {named}")
        return os.path.abspath(found)

    def launch(self, case: Case, own_python: str) -> Launch:
        chosen = self.chosen_python(case)
        python = chosen or own_python
        workload = case.resolve(python, self.checkout.path, self.checkout.commit)
        attachments = {}
        if workload.kind == "command":
            processes = command.processes(case, workload)
        elif workload.kind == "reference":
            processes = reference.processes(case, python)
            config = resolve_model(case.params["model"], case.base) / "config.json"
            attachments["model/config.json"] = config.read_bytes()
        else:
            raise BadInput("`kind: vllm` cannot be run yet; use `kind: command`")
        if size := case.params.get("cotenant"):
            argv: list[Value] = [python, "-m", "vram_scripts.cotenant", str(size)]
            processes.insert(0, Process("cotenant", argv, stage=0))

        env: dict[str, Value] = dict(workload.env)
        if len(processes) > 1 and "OMP_NUM_THREADS" not in os.environ:
            env.setdefault("OMP_NUM_THREADS", "1")  # As torchrun does.
        in_place = workload.kind == "command" or case.workload.cwd != "."
        return Launch(
            processes=processes,
            gpus=case.gpus,
            python=python,
            env=env,
            cwd=Path(workload.cwd) if in_place else None,
            activate=chosen is not None,
            attachments=attachments,
            timeout=case.timeout,
            echo=self.echo,
        )
