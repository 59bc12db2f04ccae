"""Decides what to write down, and when. `measure/events.py` describes the events."""

from __future__ import annotations

import functools
import itertools
import os
import sys
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import closing
from typing import TYPE_CHECKING, Any, TypeVar, cast

from . import kills, tracebacks
from .engines import EngineTracker
from .journal import Journal
from .protocol import EVENTS_VARIABLE, HISTORY_ALLOCATIONS, STACK_ALLOCATIONS, STACKS_VARIABLE
from .thinning import Repeats, Thinning

if TYPE_CHECKING:
    from .history import HistoryRecorder
    from .meter import Meter

_Function = TypeVar("_Function", bound=Callable[..., None])

_TICK_SECONDS = 0.1
#: How many calls and returns to watch for the context, which mostly comes within a few dozen.
_WATCHED_CALLS = 5000
#: Naming what holds the card costs a snapshot, and some programs run out on purpose, often.
_OOMS_EXPLAINED = 32
#: The phases in which an engine unmaps its memory, and maps it again.
_MAPPING = ("sleep", "wake")
#: What moves all the time in a busy server, and so is no reason to write a tick.
_RESTLESS = ("allocations", "frees", "allocated", "split")


def guarded(function: _Function) -> _Function:
    """A fault in the probe is reported with the results, and never breaks the workload."""

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> None:
        try:
            function(*args, **kwargs)
        except Exception as error:
            recorder.complain(f"{function.__name__}: {type(error).__name__}: {error}")

    return cast(_Function, wrapper)


class Recorder:
    def __init__(self) -> None:
        self.phase: str | None = None
        #: The size and mode of the graphs being captured, where an engine has said.
        self.label: tuple[int | None, str | None] = (None, None)
        #: The engine's name and the variables that steer it, once its hooks have seen it.
        self.engine: dict[str, object] | None = None
        #: Called when the process that started this one ends a round.
        self.end_round: Callable[[], None] = lambda: None
        #: Where the program started. Files under it are named by their relative paths.
        self.root = os.environ.get(STACKS_VARIABLE) or os.path.realpath("/proc/self/cwd")
        self._listener: kills.Listener | None = None
        self.start_process()

    def start_process(self) -> None:
        """Also runs after a fork: the child has its own file, and cannot use its parent's CUDA."""
        folder = os.environ.get(EVENTS_VARIABLE)
        self.journal = Journal(folder) if folder else None
        self._stacks_root = os.environ.get(STACKS_VARIABLE)
        self.capturing = False
        self.ticking = True
        #: Pools whose last graph is gone. PyTorch frees them when it next needs memory.
        self.dead_pools: set[object] = set()
        self._meters: list[Meter] = []
        self.lock = threading.RLock()
        self.rounds = 0
        self.runs_tests = False
        #: Each device's highest allocated bytes since this was cleared, across resets of its peak.
        self.peaks: dict[int, int] = {}
        self._repeats = Repeats()
        self._ooms = Thinning(_OOMS_EXPLAINED)
        self._errors = Thinning(_OOMS_EXPLAINED)
        self.engines = EngineTracker(self)
        self._sampling = False
        #: Whether a sample was left out since the last that was written.
        self._thinned = False
        self._named = False
        self._count = 0
        self._allocations: dict[str, int] = {}
        #: Per device, how many allocations have been put down to their lines.
        self._attributed: dict[int, int] = {}
        self.history: HistoryRecorder | None = None
        if self._listener:
            self._listener.close()
            self._listener = None
        self._complaints: set[str] = set()

    @guarded
    def start_cuda(self) -> None:
        """Runs inside PyTorch's own lazy initialisation, before any context exists."""
        import torch

        from . import history, meter

        self._meters = meter.visible_meters()
        self.note(
            "cuda",
            torch=torch.__version__,
            cuda=torch.version.cuda,
            allocator=os.environ.get("PYTORCH_ALLOC_CONF")
            or os.environ.get("PYTORCH_CUDA_ALLOC_CONF"),
            totals={meter.uuid: meter.total for meter in self._meters},
            free={meter.uuid: meter.free_before_context for meter in self._meters},
            phase=self.phase,
            test=os.environ.get("PYTEST_CURRENT_TEST"),
        )
        if (kind := meter.allocator_kind()) != "native":
            self.note("allocator", kind=kind)
        if torch.cuda.get_allocator_backend() == "native" and self.journal:
            torch._C._cuda_attach_out_of_memory_observer(self._out_of_memory)  # type: ignore[attr-defined]
            self.history = history.HistoryRecorder(
                self._meters, self.journal, bool(self._stacks_root), self.root
            )
        self._listener = kills.Listener()
        threading.Thread(target=self._tick, name="vram-probe", daemon=True).start()
        self._await_context()

    def _await_context(self) -> None:
        """Sample as soon as there is a context, to tell its cost from what is loaded later.

        Nothing announces a context, so look after each call that the workload makes.
        """
        calls = itertools.count()

        def look(*_: object) -> None:
            found = any(meter.has_context() for meter in self._meters)
            if found or next(calls) > _WATCHED_CALLS:
                sys.setprofile(None)
            if found:
                self.sample("context")

        if sys.getprofile() is None:
            sys.setprofile(look)

    @property
    def meters(self) -> list[Meter]:
        """One for each visible GPU, or none before CUDA starts."""
        return self._meters

    def live(self) -> dict[str, Any] | None:
        """A snapshot of the blocks that are allocated, if the allocator can give one."""
        with self.lock:
            return self.history.live() if self.history else None

    def drain(self) -> dict[str, Any] | None:
        """A snapshot with the history since about the last one."""
        with self.lock:
            return self.history.drain() if self.history else None

    @guarded
    def note(self, event: str, **fields: object) -> None:
        if self.journal:
            self.journal.write(event, **fields)

    def complain(self, text: str) -> None:
        """Say, once, that something could not be measured."""
        if text not in self._complaints:
            self._complaints.add(text)
            self.note("complaint", text=text)

    def enter_phase(self, name: str | None) -> None:
        if (self.phase, name) == ("shutdown", "serve"):
            name = None  # The phase around a shutdown does not go on after it.
        if name != self.phase:
            # The capture phase's growth is what the graphs cost, releasable cache aside.
            deep = "capture" in (name, self.phase) or name in _MAPPING or bool(self._stacks_root)
            if name == "load" and self.history and self.engines.current.past_loading:
                self._tell_engines(self.history.start_new_peaks)
            old, self.phase = self.phase, name
            self._name_engine()
            for meter in self._meters if old in _MAPPING else ():
                meter.unmapped.expect_change()
            self.sample("phase", deep=deep)
            self._tell_engines(self.engines.change_phase, old, name)

    def empty_cache(self) -> None:
        """What is released may go to the driver next, and must not be paired with the old peak."""
        self.sample("empty_cache")
        self._tell_engines(self.engines.cache_emptied)

    def end_program(self) -> None:
        self._tell_engines(self.engines.end_program)

    @guarded
    def _tell_engines(self, method: Callable[..., None], *args: object) -> None:
        if self.journal:
            with self.lock:
                method(*args)

    @guarded
    def sample(self, why: str, deep: bool = False, **fields: object) -> None:
        """End an interval. A deep sample costs a snapshot, so those are few."""
        if not self._meters:
            return
        from .meter import pinned_peak

        with self.lock:
            if self._sampling:  # The garbage collector ran a finalizer in the middle of a sample.
                return
            self._sampling = True
            try:
                active = (meter for meter in self._meters if meter.has_context())
                readings = {meter: meter.read_if_still() or meter.read() for meter in active}
                for meter, reading in readings.items():
                    highest = max(self.peaks.get(meter.index, 0), reading["peak_allocated"])
                    self.peaks[meter.index] = highest
                gpus = {meter.uuid: reading for meter, reading in readings.items()}
                if self._repeats.skips(why, gpus):
                    self._thinned = True
                    return
                if self._thinned:
                    fields["thinned"], self._thinned = True, False
                self._count += 1
                if deep and readings:
                    self._explain(readings, why)
                self._save_history_if_full(readings.values())
                self._allocations = {uuid: gpu["allocations"] for uuid, gpu in gpus.items()}
                self.note(
                    "sample",
                    number=self._count,
                    why=why,
                    phase=self.phase,
                    gpus=gpus,
                    pinned=pinned_peak(),
                    **({"rounds": self.rounds} if self.rounds else {}),
                    **fields,
                )
            finally:
                self._sampling = False

    @guarded
    def _explain(self, readings: dict[Meter, dict[str, Any]], why: str) -> None:
        from . import history, stacks

        if self.history is None or self.journal is None:
            return
        # A stretch of history must not span a sleep, or its peak would count what was unmapped.
        quick = why in ("phase", "oom") and not self._stacks_root and self.phase not in _MAPPING
        taken = (quick and history.segments()) or self.history.save(last=why == "exit")
        if not taken:
            return
        if self._stacks_root and why in ("oom", "exit"):
            self.journal.save_snapshot(taken)
        for meter, reading in readings.items():
            held = history.Heap(taken, meter.index, self.dead_pools).held
            reading["held"] = max(held - meter.unmapped.reserved, 0)
            if self._stacks_root:
                new = reading["allocations"] - self._attributed.get(meter.index, 0)
                self._attributed[meter.index] = reading["allocations"]
                rows = stacks.peaks_by_line(taken, meter.index, new, self._stacks_root)
                self.note("lines", gpu=meter.uuid, rows=rows)

    @guarded
    def _save_history_if_full(self, readings: Iterable[dict[str, Any]]) -> None:
        if self.history and not self.history.full:
            brief = self.history.has_stacks and not self._stacks_root
            limit = STACK_ALLOCATIONS if brief else HISTORY_ALLOCATIONS
            if any(reading["allocations"] > limit for reading in readings):
                self.history.save()

    def configure_history(self, call: Callable[..., None], *args: Any, **kwargs: Any) -> None:
        """Stands in for the calls with which a workload starts and stops its own history."""
        with self.lock:
            if self.history is None or self.history.switching:
                return call(*args, **kwargs)
            guarded(self.history.hand_over)()
            try:
                return call(*args, **kwargs)
            finally:
                guarded(self.history.take_back)()

    def _name_engine(self) -> None:
        if self.engine and not self._named:
            self._named = True
            self.note("engine", **self.engine)

    def whereabouts(self) -> dict[str, object]:
        size, mode = self.label
        return {
            "phase": self.phase or ("capture" if self.capturing else None),
            "size": size,
            "mode": mode,
        }

    @guarded
    def _out_of_memory(self, device: int, requested: int, limit: int, free: int) -> None:
        """PyTorch calls this before it raises, also for errors that the workload then catches."""
        gpu = self._meters[device].uuid
        deep = bool(self._stacks_root) or self.phase == "capture"
        self.sample("oom", deep=deep, gpu=gpu, requested=requested, where=self.whereabouts())
        if self._ooms.due():
            self.name_holders()
            self._tell_engines(self.engines.note_holdings)

    @guarded
    def name_holders(self) -> None:
        """Write down which lines, and which parts of a training step, hold the cards now."""
        from . import history, stacks, training

        if taken := self.live():
            taken = history.only_mapped(taken, self._meters)
            parts = training.split(taken)
            for meter in self._meters:
                if rows := stacks.rows_of(stacks.blocks_of(taken, meter.index).values(), self.root):
                    self.note("holders", gpu=meter.uuid, rows=rows, parts=parts.get(meter.uuid))

    @guarded
    def error(self, error: BaseException, fatal: bool) -> None:
        """An exception on its way up. By the time it is fatal, its phase has ended."""
        chain = tracebacks.causes(error)
        seen = next((e.__dict__["_vram_where"] for e in chain if "_vram_where" in e.__dict__), None)
        if seen and not fatal:
            return
        free = min((meter.free() for meter in self._meters), default=None)
        where = seen or {**self.whereabouts(), "time": time.time(), "least_free": free}
        error.__dict__["_vram_where"] = where
        self.sample("error")
        # The driver's refusals come with no warning, and PyTorch's own may have been too many.
        refused = "out of memory" in str(chain[0])
        if self._meters and not seen and (refused or self._follows_an_engine(fatal)):
            self.name_holders()
            self._tell_engines(self.engines.note_holdings)
        self.note(
            "error", fatal=fatal, where=where, chain=[tracebacks.describe(cause) for cause in chain]
        )

    def _follows_an_engine(self, fatal: bool) -> bool:
        """An engine that finds too little room as it starts says so in words of its own."""
        return self.engines.has_earlier and (fatal or self._errors.due())

    @guarded
    def finish(self) -> None:
        self.ticking = False
        self._name_engine()
        self.sample("exit", deep=True)
        if not self._meters and "torch" in sys.modules and self.journal:
            self.note("exit")
        self._meters, self.history = [], None
        if self._listener:
            self._listener.close()

    def last_look(self) -> None:
        """Write down everything, since a signal or an exec may be about to end the process."""
        self.sample("signal", deep=True)

    @guarded
    def _tick(self) -> None:
        """Keeps the latest counters on disk, for a process that is killed without warning."""
        from .meter import pinned_peak

        last: object = None
        pause = _TICK_SECONDS
        assert self._listener
        with closing(self._listener) as listener:
            while True:
                with listener.wait(pause) as asked, self.lock:
                    if not self._meters:
                        return
                    if asked == kills.END_ROUND:
                        self.end_round()
                    if not self.ticking:
                        continue
                    if asked == kills.LAST_LOOK:
                        self.last_look()
                    started = time.thread_time()
                    readings = {m.uuid: m.glance() for m in self._meters if m.has_context()}
                    gpus = {uuid: reading for uuid, reading in readings.items() if reading}
                    state = [self._news(uuid, reading) for uuid, reading in gpus.items()]
                    news = (state, pinned := pinned_peak()) != last
                    if gpus and news and not self._repeats.skips("tick", gpus):
                        last = (state, pinned)
                        self.note("tick", gpus=gpus, pinned=pinned)
                    # A real driver can be slow to answer. Stay under 1% of a core.
                    pause = max(_TICK_SECONDS, 100 * (time.thread_time() - started))
                    self._save_history_if_full(gpus.values())

    def _news(self, uuid: str, reading: dict[str, Any]) -> object:
        """What makes a tick worth a line."""
        steady = {key: value for key, value in reading.items() if key not in _RESTLESS}
        # Once the history is full, ticks are all that the timeline has.
        moved = reading["allocated"] if reading["allocations"] > HISTORY_ALLOCATIONS else None
        return steady, moved, self._count, reading["allocations"] == self._allocations.get(uuid)


recorder = Recorder()
