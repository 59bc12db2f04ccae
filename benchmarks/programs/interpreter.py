"""Runs programs under the probe. It imports PyTorch once, and forks for each process.

It reads a launch as a line of JSON, and answers with the ranks' process ids and exit codes.
"""

import ctypes
import gc
import json
import os
import re
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection, Pipe
from multiprocessing.reduction import recv_handle, send_handle
from typing import Any

import torch
import vram_probe
import vram_probe.history
import vram_probe.meter
import vram_probe.stacks  # Each fork would import these three again.

Step = list[Any]
OUT_OF_MEMORY, BUG = 3, 4
#: What a program has not dropped is alive at exit, like a script's globals.
_ALIVE: dict[object, Any] = {}


class Interpreter:
    """Has a method for each kind of step."""

    def __init__(self, spawner: Connection | None = None) -> None:
        self._spawner = spawner
        self._streams: dict[int, torch.cuda.Stream] = {}
        self._residents: list[tuple[int, Connection]] = []
        self._rivals: list[tuple[int, Connection]] = []

    def run(self, steps: list[Step]) -> None:
        for name, *arguments in steps:
            getattr(self, name)(*arguments)

    def finish(self) -> None:
        for _, link in self._rivals:
            _await_steps(link)
        for pid, link in self._residents + self._rivals:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM)
            _await_end(link)

    def take(self, name: object, size: int) -> None:
        _ALIVE[name] = _tensor(size)

    def drop(self, name: object) -> None:
        del _ALIVE[name]

    def lend(self, name: object) -> None:
        """Free a tensor that another stream still uses."""
        _ALIVE.pop(name).record_stream(self._stream(3))

    def scratch(self, size: int) -> None:
        _tensor(size)

    def loop(self, times: int, sizes: list[int]) -> None:
        """Each tensor lives until the next is made, like a model's activations."""
        for _ in range(times):
            for size in sizes:
                _latest = _tensor(size)

    def empty_cache(self) -> None:
        torch.cuda.empty_cache()

    def kernel(self) -> None:
        _tensor(512).zero_()

    def matmul(self) -> None:
        square = torch.empty(8, 8, device="cuda")
        square @ square

    def raw(self, name: object, size: int) -> None:
        """With no name, it is freed at once."""
        torch.cuda.synchronize()
        pointer = _ALIVE[name] = ctypes.c_void_p()
        if ctypes.CDLL(None).cudaMalloc(ctypes.byref(pointer), ctypes.c_size_t(size)):
            raise RuntimeError("CUDA error: out of memory")
        if name is None:
            self.raw_free(name)

    def raw_free(self, name: object) -> None:
        ctypes.CDLL(None).cudaFree(_ALIVE.pop(name))

    def expandable(self) -> None:
        torch._C._accelerator_setAllocatorSettings("expandable_segments:True")

    def fraction(self, share: float) -> None:
        torch.cuda.set_per_process_memory_fraction(share)

    def history_off(self) -> None:
        torch.cuda.memory._record_memory_history(None)

    def history_on(self) -> None:
        torch.cuda.memory._record_memory_history(context=None, max_entries=100_000)

    def snapshot(self) -> None:
        torch.cuda.memory._snapshot()

    def reset_peaks(self) -> None:
        torch.cuda.reset_peak_memory_stats()

    def reset_totals(self) -> None:
        torch.cuda.reset_accumulated_memory_stats()

    def python(self, source: str) -> None:
        """For tests, whose programs are written out."""
        exec(source, _ALIVE.setdefault("globals", {}))

    def phase(self, name: str, steps: list[Step]) -> None:
        with vram_probe.phase(name):
            self.run(steps)

    def stream(self, number: int, steps: list[Step]) -> None:
        with torch.cuda.stream(self._stream(number)):
            self.run(steps)

    def thread(self, steps: list[Step]) -> None:
        with ThreadPoolExecutor(1) as executor:
            executor.submit(self.run, steps).result()

    def pool(self, name: object, steps: list[Step]) -> None:
        if name not in _ALIVE:
            _ALIVE[name] = torch.cuda.MemPool()
        with torch.cuda.use_mem_pool(_ALIVE[name]):
            self.run(steps)

    def graph(self, name: object, shared: object, steps: list[Step]) -> None:
        graph = _ALIVE[name] = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, None if shared is None else _ALIVE[shared].pool()):
            self.kernel()
            self.run(steps)

    def child(self, ending: str, steps: list[Step]) -> None:
        """Wait for another process on the same GPU."""
        _, link = self._spawn(steps, ending)
        _await_steps(link)
        _await_end(link)

    def resident(self, steps: list[Step]) -> None:
        """Start a worker, which keeps its memory until this process terminates it."""
        self._residents.append(self._spawn(steps, "wait"))
        _await_steps(self._residents[-1][1])

    def rival(self, steps: list[Step]) -> None:
        """Start a worker that runs at the same time as this process."""
        self._rivals.append(self._spawn(steps, "wait"))

    def _spawn(self, steps: list[Step], ending: str) -> tuple[int, Connection]:
        assert self._spawner
        ours, theirs = Pipe()
        self._spawner.send((steps, ending))
        send_handle(self._spawner, theirs.fileno(), 0)
        theirs.close()
        return ours.recv(), ours

    def _stream(self, number: int) -> torch.cuda.Stream:
        if number not in self._streams:
            self._streams[number] = torch.cuda.Stream()
        return self._streams[number]


def _tensor(size: int) -> torch.Tensor:
    return torch.empty(size, dtype=torch.uint8, device="cuda")


def _await_steps(link: Connection) -> None:
    if failure := link.recv():
        raise RuntimeError(f"a child failed: {failure}")


def _await_end(link: Connection) -> None:
    link.recv()


def _fork(work: Callable[[], object]) -> int:
    if pid := os.fork():
        return pid
    code = 0
    try:
        work()
    except Exception as error:
        code = OUT_OF_MEMORY if re.search("out of memory|ALLOC_FAILED", str(error)) else BUG
        if code == BUG:
            traceback.print_exc()
    os._exit(code)


def _child(steps: list[Step], ending: str, link: Connection) -> None:
    link.send(os.getpid())
    interpreter = Interpreter()
    try:
        interpreter.run(steps)
    except RuntimeError as error:
        link.send(str(error))
        raise
    link.send(None)
    if ending == "wait":
        signal.pause()
    elif ending == "SIGKILL":
        os.kill(os.getpid(), signal.SIGKILL)


def _serve_children(requests: Connection) -> None:
    """A process that has started CUDA cannot fork, so this one is forked before, to do it."""

    def reap(pid: int, link: Connection) -> None:
        os.waitpid(pid, 0)
        with suppress(OSError):
            link.send(None)

    reapers = {}
    while request := requests.recv():
        link = Connection(recv_handle(requests))
        pid = _fork(partial(_child, *request, link))
        reapers[pid] = threading.Thread(target=reap, args=(pid, link))
        reapers[pid].start()
    for pid, reaper in reapers.items():
        if reaper.is_alive():  # Its parent has failed.
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        reaper.join()


def _rank(steps: list[Step], has_children: bool) -> None:
    ours, theirs = Pipe()
    spawner = has_children and _fork(partial(_serve_children, theirs))
    interpreter = Interpreter(ours)
    try:
        interpreter.run(steps)
        interpreter.finish()
    finally:
        if spawner:
            ours.send(None)
            os.waitpid(spawner, 0)


def main() -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    gc.freeze()  # Or each child would copy the pages that its collector touches.
    for line in sys.stdin:
        launch = json.loads(line)
        os.environ["VRAM_PROBE_EVENTS"] = launch["events"]
        exits = []
        for gpu, steps in enumerate(launch["ranks"]):
            os.environ.update(CUDA_VISIBLE_DEVICES=str(gpu), VRAM_PROBE_NAME=f"rank{gpu}")
            pid = _fork(partial(_rank, steps, launch["has_children"][gpu]))
            exits.append((pid, os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])))
            if exits[-1][1]:
                break
        print(json.dumps(exits), file=answers, flush=True)


if __name__ == "__main__":
    main()
