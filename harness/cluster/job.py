"""Supervises the processes of one launch, from the first start to the last death."""

import json
import os
import re
import select
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from harness.cluster.exits import ExitWatch
from harness.cluster.outcome import Exit
from harness.cluster.tree import ProcessTree
from harness.injected.probe.protocol import RELEASE_FILE, STACKS_SIGNAL
from harness.injected.scripts.markers import KILLED_SUFFIX, TIMED_OUT_FILE
from harness.metrics import METRICS
from harness.workloads.launch import Launch, Process

#: A peer that fails for the same reason gets a moment to say so.
_PEER_GRACE_SECONDS = 1.0
#: After an uncaught exception Python may wait for ever, on a thread or on NCCL's shutdown.
_EXIT_GRACE_SECONDS = 5.0
#: A process that outlasts SIGKILL for this long is stuck in the driver.
_DEATH_SECONDS = 20.0
_RESULTS = ("logs/*.log", "events/*.jsonl", "events/*.pickle", "events/*.sources")
PHASE = re.compile(rb'"why":"phase","phase":"(\w+)"')
_CHUNK_BYTES = 4 << 20


class Job:
    def __init__(
        self,
        launch: Launch,
        folder: Path,
        start: Callable[[Process], ProcessTree],
        is_ready: Callable[[Process], bool] = lambda _: True,
    ) -> None:
        self.started = time.time()
        self.timed_out = False
        self.stopped_early = False
        self.leaving = ExitWatch(folder / "events")
        self._phases: dict[Path, list[str]] = {}
        self._launch = launch
        self._folder = folder
        self._start = start
        self._is_ready = is_ready
        self._waiting = sorted(launch.processes, key=lambda process: process.stage)
        self._trees: dict[str, ProcessTree] = {}
        self._deadline = time.monotonic() + (launch.timeout or float("inf"))
        self._stop_at: float | None = None
        self._crashed: set[ProcessTree] = set()
        self._offsets: dict[Path, int] = {}

    @property
    def finished(self) -> bool:
        return not self._waiting and all(tree.dead for tree in self._trees.values())

    @property
    def unkillable(self) -> list[str]:
        """The processes whose trees should have died long ago."""
        if self._stop_at is None or time.monotonic() < self._stop_at + _DEATH_SECONDS:
            return []
        return [f"{name} (process {t.pid})" for name, t in self._trees.items() if not t.dead]

    @property
    def exits(self) -> list[Exit]:
        exits = (self._of_server(tree.exit) for tree in self._trees.values() if tree.exit)
        return [self.leaving.as_meant(exit) for exit in exits]

    def advance(self, seconds: float) -> None:
        """Supervise for up to `seconds`: start stages, collect exits, enforce the timeout."""
        until = time.monotonic() + seconds
        while not self.finished and time.monotonic() < until:
            self._start_next_stage()
            alive = [tree for tree in self._trees.values() if not tree.dead]
            for tree in select.select(alive, [], [], 0.05)[0]:
                tree.read()
            if any(exit.code != 0 for exit in self.exits):
                self._stop_in(_PEER_GRACE_SECONDS)
            now = time.monotonic()
            # Without a time limit a person is watching, and may have left a server running.
            if self._launch.timeout and self._stop_at is None:
                self.leaving.check([tree.pid for tree in alive if tree.pid and not tree.exit])
            if self._stop_at is None and now >= self._deadline and not self.finished:
                self.timed_out = True
                with suppress(OSError):
                    (self._folder / "hold" / TIMED_OUT_FILE).touch()
                self._save_stacks()
                self.stop()
            elif self._stop_at is not None and now >= self._stop_at:
                self.stop()

    def interrupt(self) -> None:
        for tree in self._trees.values():
            tree.interrupt()

    def stop(self) -> None:
        self._stop_in(0)
        for tree in self._trees.values():
            tree.stop(blameless=tree not in self._crashed)

    def new_output(self) -> dict[str, bytes]:
        """What logs and events have gained since the last call, by relative path."""
        chunks = {}
        for file in (file for pattern in _RESULTS for file in self._folder.glob(pattern)):
            with file.open("rb") as stream:
                stream.seek(self._offsets.get(file, 0))
                data = stream.read(_CHUNK_BYTES)
                if data or file not in self._offsets:
                    chunks[str(file.relative_to(self._folder))] = data
                    self._notice_crash(file, data)
                    self._notice_phases(file, data)
                self._offsets[file] = stream.tell()
        return chunks

    def _of_server(self, exit: Exit) -> Exit:
        """Where a signal killed a server, that exit counts, and not its parent's."""
        with suppress(OSError, ValueError):
            marker = self._folder / "hold" / (exit.name + KILLED_SUFFIX)
            return replace(exit, **json.loads(marker.read_text())) if exit.code else exit
        return exit

    def _notice_crash(self, file: Path, data: bytes) -> None:
        if file.suffix == ".jsonl" and b'"fatal":true' in data:
            for tree in self._trees.values():
                if tree.pid == _writer_of(file):
                    self._crashed.add(tree)
                    self._stop_in(_EXIT_GRACE_SECONDS)

    def _notice_phases(self, file: Path, data: bytes) -> None:
        if self._launch.until and self._stop_at is None and (entered := PHASE.findall(data)):
            self._phases.setdefault(file, []).extend(map(bytes.decode, entered))
            known = map(METRICS[self._launch.until].is_known, self._phases.values())
            if sum(known) >= max(self._launch.gpus, len(self._phases)):
                self.stopped_early = True
                self.stop()

    def _stop_in(self, seconds: float) -> None:
        self._waiting = []
        self._stop_at = min(self._stop_at or float("inf"), time.monotonic() + seconds)

    def _start_next_stage(self) -> None:
        """A stage starts once every earlier process has exited or holds, waiting for release."""
        hold = self._folder / "hold"
        if not all(tree.exit or (hold / name).exists() for name, tree in self._trees.items()):
            return
        if not self._waiting:
            (hold / RELEASE_FILE).touch()
        stage = [process for process in self._waiting if process.stage == self._waiting[0].stage]
        for process in stage if all(map(self._is_ready, stage)) else ():
            self._waiting.remove(process)
            self._trees[process.name] = self._start(process)

    def _save_stacks(self) -> None:
        """Ask every probed process where it is, and add the answers to the logs."""
        asked = {}
        for file in self._folder.glob("events/*.stacks"):
            pid = _writer_of(file)
            # The id is ours only while that process still has this very file open.
            with suppress(OSError):
                if any(fd.resolve() == file.resolve() for fd in Path(f"/proc/{pid}/fd").iterdir()):
                    os.kill(pid, STACKS_SIGNAL)
                    asked[file] = pid
        time.sleep(0.5 if asked else 0)
        for file, pid in asked.items():
            name = file.stem.split("-", 2)[2]
            with suppress(OSError), (self._folder / "logs" / f"{name}.log").open("ab") as log:
                log.write(b"\n[vram-harness] Timed out. Process %d was here:\n" % pid)
                log.write(file.read_bytes())


def _writer_of(file: Path) -> int:
    return int(file.name.partition("-")[0])
