"""Runs the experiments on leased GPUs, and reads what they wrote."""

import json
from dataclasses import dataclass
from typing import Any

from harness.errors import BadInput, MachineFault
from harness.injected.probe.protocol import EVENTS_VARIABLE
from harness.matrix import Case
from harness.results.folder import RunFolder
from harness.run.runner import Runner
from harness.run.session import Session
from harness.workloads.planner import Planner

_FILE = "readings.jsonl"
#: The probe would record each of thousands of graphs, and another allocator would hide costs.
_UNSET = (EVENTS_VARIABLE, "PYTORCH_ALLOC_CONF", "PYTORCH_CUDA_ALLOC_CONF")
_NO_TORCH = ("No module named 'torch'", "not compiled with CUDA")


@dataclass(frozen=True)
class Readings:
    #: Both are by the experiment's name.
    taken: dict[str, Any]
    errors: dict[str, str]


def take_readings(session: Session, folder: RunFolder, planner: Planner) -> Readings:
    assert session.local
    gpus = min(session.widest, 2)
    bare = Case.for_command(["python"], gpus, folder.path)
    python = planner.launch(bare, session.local.node).python
    file = folder.path / _FILE
    argv = ["env", *(f"-u{name}" for name in _UNSET)]
    argv += [python, "-m", "vram_probe.experiments", str(file), str(gpus)]
    case = Case.for_command(argv, gpus, folder.path)
    session.check_workloads([case], planner)
    file.write_text("")
    [result] = Runner(session.local, folder, planner).run([case])
    folder.finish([result])
    if result.status == "skipped":
        raise MachineFault(" ".join(result.notes))

    lines = [json.loads(line) for line in file.read_text(encoding="utf-8").splitlines()]
    taken = {line["name"]: line["readings"] for line in lines if "readings" in line}
    errors = {line["name"]: line["error"] for line in lines if "error" in line}
    if "identity" not in taken:
        cause = errors.get("identity") or (result.failure and result.failure.message) or "no output"
        fault = BadInput if any(sign in cause for sign in _NO_TORCH) else MachineFault
        raise fault(
            f"the GPU could not be measured: {cause}. Try `vram-harness doctor`, "
            f"or see the log in {folder.path / (result.folder or '')}"
        )
    return Readings(taken, errors)
