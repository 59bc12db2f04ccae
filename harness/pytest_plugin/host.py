"""The one process of a pytest invocation that owns Ray, the emulated boxes and the run folder.

Tests ask it for work over a socket. So xdist workers share all three, a test process stays free to
start a Ray of its own, and the case of a worker that crashes ends when its socket closes.
"""

import pickle
import queue
import shutil
import sys
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection, Listener
from pathlib import Path
from typing import Any, TypeVar

import psutil

from harness.cluster.pool import ScopedPool
from harness.emulator import BoxSpec
from harness.errors import HarnessError
from harness.gpus.choice import GpuChoice
from harness.pytest_plugin.messages import (
    SOCKET,
    Describe,
    Description,
    HostCrashed,
    HostSettings,
    Stop,
    Work,
)
from harness.results.folder import RunFolder
from harness.results.model import CaseResult, Run
from harness.run.runner import Runner
from harness.run.session import Session
from harness.workloads.checkout import Checkout
from harness.workloads.planner import Planner

_T = TypeVar("_T")
#: Boxes of several sizes may share the cluster. Their leases keep each case to its own box.
_RAY_GPUS = 16


class Host:
    def __init__(self, settings: HostSettings, stack: ExitStack) -> None:
        self._settings = settings
        self._stack = stack
        self._planner = Planner(
            Checkout.around(Path.cwd()), settings.python, stacks=settings.stacks
        )
        self._sessions: dict[BoxSpec | None, Session] = {}
        self._folder: RunFolder | None = None
        self._results: list[CaseResult] = []
        self._for_main_thread: queue.Queue[Callable[[], None]] = queue.Queue()
        self._busy: set[threading.Thread] = set()
        self._stopping = threading.Event()
        self.stopper: Connection | None = None

    def serve(self, listener: Listener) -> Run | None:
        threading.Thread(target=self._accept, args=[listener], daemon=True).start()
        leader = psutil.Process(self._settings.leader)
        while not self._stopping.is_set() or self._busy:
            with suppress(queue.Empty):
                self._for_main_thread.get(timeout=0.1)()
            if not _is_alive(leader):
                self._stopping.set()
        return self._folder.finish(self._results) if self._folder else None

    def _accept(self, listener: Listener) -> None:
        with suppress(OSError):
            while True:
                threading.Thread(target=self._answer, args=[listener.accept()], daemon=True).start()

    def _answer(self, client: Connection) -> None:
        self._busy.add(threading.current_thread())
        try:
            request = client.recv()
            if isinstance(request, Stop):
                self.stopper = client
                self._stopping.set()
                return
            reply: object
            try:
                is_work = isinstance(request, Work)
                reply = self._work(request, client) if is_work else self._describe(request)
            except HarnessError as error:
                reply = error
            except Exception:
                reply = HostCrashed(
                    f"this is a bug in vram-harness. Please report it:\n{traceback.format_exc()}"
                )
            with client:
                client.send(reply)
        except (OSError, EOFError):
            pass  # The test is gone.
        finally:
            self._busy.discard(threading.current_thread())

    def _describe(self, request: Describe) -> Description:
        session = self._in_main_thread(lambda: self._session(request.choice))
        machines = self._in_main_thread(lambda: session.machines)
        widest = max(machines, key=lambda machine: len(machine.gpus))
        if session.local is None:
            return Description(widest, None, {})
        node = session.local.node
        python = self._settings.python or sys.executable
        environment = node.driver_environment(python) if request.for_subprocesses else {}
        return Description(widest, node.lock_dir, environment)

    def _work(self, work: Work, client: Connection) -> Any:
        session = self._in_main_thread(lambda: self._session(work.choice))
        session.check_workloads([work.case], self._planner)
        pool = self._in_main_thread(lambda: session.pool)
        folder = self._in_main_thread(lambda: self._run_folder(session))
        if work.scope:
            pool = ScopedPool(pool, work.scope)
        runner = Runner(pool, folder, self._planner, group=work.group, pools={work.case.box: pool})
        with ThreadPoolExecutor(1) as thread:
            future = thread.submit(work.function, runner, work.case, *work.arguments)
            while not wait([future], timeout=0.1).done:
                # A test says nothing while it waits, so anything to read is its end.
                if self._stopping.is_set() or client.poll():
                    runner.cancel()
        self._results += runner.results.values()
        return future.result()

    def _session(self, choice: GpuChoice) -> Session:
        box = choice.decide()
        if box not in self._sessions:
            self._sessions[box] = Session(self._settings.options, choice, self._stack, _RAY_GPUS)
        return self._sessions[box]

    def _run_folder(self, session: Session) -> RunFolder:
        if self._folder is None:
            out = self._settings.out
            held = RunFolder.held(out, "pytest", session.box, session.emulated)
            self._folder = self._stack.enter_context(held)
        if session.box not in self._folder.run.box.split(" and "):
            self._folder.run.box += f" and {session.box}"
        return self._folder

    def _in_main_thread(self, function: Callable[[], _T]) -> _T:
        """Ray's daemons die with the thread that started them. This also serves as the lock."""
        future: Future[_T] = Future()

        def call() -> None:
            try:
                future.set_result(function())
            except Exception as error:
                future.set_exception(error)

        self._for_main_thread.put(call)
        return future.result()


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def main() -> None:
    folder = Path(sys.argv[1])
    settings = pickle.load(sys.stdin.buffer)
    try:
        with ExitStack() as stack:
            host = Host(settings, stack)
            run = host.serve(stack.enter_context(Listener(str(folder / SOCKET), backlog=128)))
    finally:
        shutil.rmtree(folder, ignore_errors=True)
    if host.stopper:
        host.stopper.send(run)
