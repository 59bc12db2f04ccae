"""Launches programs on an emulated box, beside a real neighbour, in about 0.1 s each."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from benchmarks.programs.generator import Program, has_children
from harness.cluster.outcome import Exit, Outcome
from harness.cluster.staging import link_site
from harness.emulator import EmulatedBox, parse_box
from harness.gpus.inventory import Inventory
from harness.injected.probe.protocol import EVENTS_VARIABLE
from harness.matrix import Case
from harness.results.model import CaseResult
from harness.run.assembly import assemble
from harness.units import MiB
from harness.workloads.launch import Launch, Process

HERE = Path(__file__).parent
#: The step in which a driver hands out memory.
PAGE = 2 * MiB
_OUT_OF_MEMORY = 3


class Launcher:
    """Only the starting of processes is its own. The probe and the measuring are the product's."""

    def __init__(self, folder: Path, python: str = sys.executable) -> None:
        self._folder = folder
        self.box = EmulatedBox(parse_box("2xL4", folder), folder / "box")
        self._machine = Inventory(self.box.nvml(), emulated=True, visible=None).machine
        env = {k: v for k, v in os.environ.items() if k != "CUDA_VISIBLE_DEVICES"}
        env |= self.box.environment(python, env)
        env["TORCH_CPP_LOG_LEVEL"] = "ERROR"  # It warns of every flush.
        self._neighbour = _start(python, "neighbour.py", env)
        env["PYTHONPATH"] = f"{link_site(folder / 'site')}:{env['PYTHONPATH']}"
        self._interpreter = _start(python, "interpreter.py", env | {EVENTS_VARIABLE: str(folder)})

    def close(self) -> None:
        for process in (self._interpreter, self._neighbour):
            process.communicate()

    def passes(self, program: Program, extra: int) -> bool:
        """Whether the program still runs when its neighbour takes `extra` bytes more."""
        size = program.neighbour + max(extra, 0) // PAGE * PAGE
        return not any(exit.code for exit in self._launch(program, size))

    def measure(self, program: Program) -> CaseResult:
        started = time.time()
        exits = self._launch(program, program.neighbour)
        count = len(exits)
        gpus = self._machine.gpus[:count]
        outcome = Outcome(self._machine, gpus, started, time.time(), exits, False, 0, [])
        processes = [Process(exit.name, [], rank=rank) for rank, exit in enumerate(exits)]
        launch = Launch(processes, count, sys.executable)
        case = Case.for_command(["program"], count, self._folder)
        return assemble(case, launch, outcome, self._folder, None)

    def _launch(self, program: Program, neighbour: int) -> list[Exit]:
        events = self._folder / "events"
        shutil.rmtree(events, ignore_errors=True)
        events.mkdir()
        if _ask(self._neighbour, neighbour):
            raise RuntimeError(f"a neighbour of {neighbour} bytes does not fit")
        parents = [has_children(steps) for steps in program.ranks]
        order = {"events": str(events), "ranks": program.ranks, "has_children": parents}
        ends = _ask(self._interpreter, order)
        if any(code not in (0, _OUT_OF_MEMORY) for _, code in ends):
            raise RuntimeError(f"the program failed, and not for lack of memory: {ends}")
        return [Exit(f"rank{n}", pid, code, time.time()) for n, (pid, code) in enumerate(ends)]


def _start(python: str, script: str, env: dict[str, str]) -> "subprocess.Popen[str]":
    command = [python, "-W", "ignore", str(HERE / script)]
    return subprocess.Popen(
        command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )


def _ask(process: "subprocess.Popen[str]", question: object) -> Any:
    assert process.stdin and process.stdout
    print(json.dumps(question), file=process.stdin, flush=True)
    return json.loads(process.stdout.readline())
