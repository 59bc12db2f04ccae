import json
import os
import select
import subprocess
import sys
from pathlib import Path

import pytest

from harness.emulator import REPORT_VARIABLE, EmulatedBox, parse_box

PROGRAMS = Path(__file__).with_name("programs")


class Remote:
    """A process on an emulated box, without PyTorch, that makes any CUDA call it is told to.

    `remote.cudaMalloc(..., 64)` must succeed, and returns what the call wrote in place of `...`.
    `remote.status("cudaMalloc", ..., 64)` returns the error code.
    """

    def __init__(self, process):
        self.process = process

    def send(self, name, *arguments, in_thread=False):
        arguments = ["..." if argument is ... else argument for argument in arguments]
        print(json.dumps([name, arguments, in_thread]), file=self.process.stdin, flush=True)

    def is_waiting(self):
        return not select.select([self.process.stdout], [], [], 0.2)[0]

    def receive(self):
        assert select.select([self.process.stdout], [], [], 60)[0], "the call hangs"
        return json.loads(self.process.stdout.readline())

    def status(self, name, *arguments, in_thread=False):
        self.send(name, *arguments, in_thread=in_thread)
        return self.receive()[0]

    def words(self, name, *arguments):
        self.send(name, *arguments)
        status, outputs = self.receive()
        assert status == 0, f"{name} returned {status}"
        return outputs

    def __getattr__(self, name):
        def call(*arguments):
            firsts = [output[0] for output in self.words(name, *arguments)]
            return firsts[0] if len(firsts) == 1 else firsts

        return call

    def stream(self):
        non_blocking = 1
        return self.cudaStreamCreateWithFlags(..., non_blocking)


def workload_environment(box, **variables):
    base = {name: value for name, value in os.environ.items() if name != "CUDA_VISIBLE_DEVICES"}
    base |= {REPORT_VARIABLE: str(box.folder / "report"), **variables}
    return base | box.environment(sys.executable, base)


@pytest.fixture(scope="session")
def make_box(tmp_path_factory):
    def make(text="2xL4", changes=None):
        folder = tmp_path_factory.mktemp("box")
        if changes:
            count, card = text.split("x", 1)
            (folder / "card.yaml").write_text(f"extends: {card}\n{changes}")
            text = f"{count}x./card.yaml"
        return EmulatedBox(parse_box(text, folder), folder)

    return make


@pytest.fixture
def box(make_box):
    return make_box()


@pytest.fixture
def start():
    processes = []

    def start(box, **variables):
        process = subprocess.Popen(
            [sys.executable, "-S", PROGRAMS / "remote.py"],
            env=workload_environment(box, **variables),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        processes.append(process)
        return Remote(process)

    yield start
    for process in processes:
        process.kill()
        process.communicate()


@pytest.fixture
def cuda(start, box):
    return start(box)


@pytest.fixture(scope="session")
def run_program():
    """Runs a program once per rank, and returns the JSON that each printed last."""

    def run(box, name, ranks=1, **variables):
        processes = [
            subprocess.Popen(
                [sys.executable, PROGRAMS / name, box.folder],
                env=workload_environment(box, RANK=str(rank), **variables),
                stdout=subprocess.PIPE,
            )
            for rank in range(ranks)
        ]
        try:
            outputs = [process.communicate(timeout=300)[0] for process in processes]
        finally:
            for process in processes:
                process.kill()
        assert [process.returncode for process in processes] == [0] * ranks
        return [json.loads(output.splitlines()[-1]) for output in outputs]

    return run
