"""Runs cases side by side on a pool of GPUs, and keeps their results in a run folder."""

import copy
import signal
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple, Protocol, TypeVar

from harness.cluster.job import PHASE
from harness.cluster.outcome import Outcome
from harness.cluster.pool import Cancelled, Pool, Slot
from harness.compare.expectations import judge, tolerances_of
from harness.errors import BadInput, MachineFault
from harness.matrix import Case
from harness.matrix.boxes import BOX, is_box, shipped_card
from harness.results.folder import RunFolder
from harness.results.model import CaseResult
from harness.results.redaction import Censor, Secrets
from harness.run import inputs
from harness.run.assembly import assemble
from harness.run.faults import check_machine, machine_notes
from harness.workloads.planner import Planner

T = TypeVar("T")

#: How long an interactive command gets to wind up after Ctrl-C.
_INTERRUPT_SECONDS = 30.0


class Watcher(Protocol):
    """Told from several threads how cases are getting on."""

    def update(self, case: Case, activity: str) -> None: ...
    def finish(self, result: CaseResult) -> None: ...


class Unwatched:
    def update(self, case: Case, activity: str) -> None:
        pass

    def finish(self, result: CaseResult) -> None:
        pass


class Turn(NamedTuple):
    """What a case calls so that the next may go on."""

    #: It is in line for its GPUs.
    queued: Callable[[], None] = lambda: None
    #: It has given them back, and only its result remains to be put together.
    released: Callable[[], None] = lambda: None


class Runner:
    def __init__(
        self,
        pool: Pool,
        folder: RunFolder,
        planner: Planner,
        watcher: Watcher | None = None,
        group: str | None = None,
        pools: Mapping[str | None, Pool] | None = None,
        seats: int | None = None,
    ) -> None:
        self.pool = pool
        #: By `Case.box`. Either all are emulated, or none is.
        self.pools = pools or {None: pool}
        self._seats = seats
        self.folder = folder
        self.planner = planner
        self.watcher = watcher or Unwatched()
        self.group = group
        #: Every finished case so far, by id. Still whole after an interruption.
        self.results: dict[str, CaseResult] = {}
        # A search's timeout may have been a busy machine's, and would hide a revision or an edge.
        finished = folder.finished().items()
        self._earlier = {k: r for k, r in finished if not (_is_probe(r) and r.status == "timeout")}
        #: When each case that is under way started, and its folder.
        self._started: dict[str, tuple[float, Path]] = {}
        self._cancel = threading.Event()
        self._cancelled = False
        self._probe_locks: dict[str, threading.Lock] = {}
        self._within = threading.local()

    @property
    def seats(self) -> int:
        """The most cases that can run at once."""
        return self._seats or sum(len(machine.gpus) for machine in self.pool.machines)

    def pool_for(self, case: Case) -> Pool:
        """A case never runs on a box other than its own."""
        if case.box not in self.pools:
            raise BadInput(
                f"case {case.id} needs {case.box or 'no box'}, which this run or test did not "
                "start with. To compare boxes, use `vram-harness run` or `bisect params`."
            )
        return self.pools[case.box]

    def cancel(self) -> None:
        """From any thread: end what is running, and refuse more."""
        self._cancelled = True
        self._cancel.set()

    def beside(self, folder: RunFolder) -> "Runner":
        """A runner for the same cases again, in another folder. The two are cancelled together."""
        other = copy.copy(self)
        Runner.__init__(
            other, self.pool, folder, self.planner, self.watcher, self.group, self.pools, self.seats
        )
        other._cancel, other._cancelled = self._cancel, self._cancelled
        return other

    def using(self, planner: Planner) -> "Runner":
        """This runner, with its folder, results and cancellation, for another checkout."""
        other = copy.copy(self)
        other.planner = planner
        return other

    def is_cancelled(self) -> bool:
        return self._cancel.is_set()

    def _begin(self) -> None:
        """An earlier call's error must not cancel this one."""
        if not self._cancelled:
            self._cancel.clear()

    def run(self, cases: Sequence[Case]) -> list[CaseResult]:
        """Results in the order given. An OOM is a result like any other."""
        self._begin()
        futures: dict[Case, Future[CaseResult]] = {}
        seats = threading.Semaphore(self.seats)

        def seated(case: Case, queued: Callable[[], None]) -> CaseResult:
            with ExitStack() as seat:
                seat.enter_context(seats)
                return self._run(case, Turn(queued, seat.close))

        with ThreadPoolExecutor(self.seats + 1, thread_name_prefix="case") as threads:
            try:
                # Widest first: narrow cases then fill the gaps, and none waits behind a wide one.
                for case in sorted(cases, key=lambda case: -case.gpus):
                    queued = threading.Event()
                    futures[case] = future = threads.submit(seated, case, queued.set)
                    future.add_done_callback(lambda _, queued=queued: queued.set())  # type: ignore[misc]
                    queued.wait()
                    if self._cancel.is_set():
                        break
                errors = [error for f in futures.values() if (error := f.exception())]
            except BaseException:
                self._cancel.set()
                raise
        _raise_cause(errors)
        return [futures[case].result() for case in cases]

    def together(self, tasks: Sequence[Callable[[], T]], limit: int | None = None) -> list[T]:
        """Runs tasks that `probe`, side by side. An error or Ctrl-C ends them all. Calls nest."""

        def guarded(task: Callable[[], T]) -> T:
            self._within.task = True
            try:
                return task()
            except BaseException:
                self._cancel.set()
                raise

        if not hasattr(self._within, "task"):
            self._begin()
        with ThreadPoolExecutor(limit or self.seats, thread_name_prefix="search") as threads:
            try:
                futures = [threads.submit(guarded, task) for task in tasks]
                errors = [error for future in futures if (error := future.exception())]
            except BaseException:
                self._cancel.set()
                raise
        _raise_cause(errors)
        return [future.result() for future in futures]

    def probe(self, case: Case, attempt: int = 0) -> tuple[CaseResult, bool]:
        """A search's launch, and whether it had to be made. Call it within `together`.

        It is not judged, and is none of the run's cases. A machine fault is raised.
        """
        fingerprint = self.planner.fingerprint(case) + (f"#{attempt}" if attempt else "")
        with self._probe_locks.setdefault(fingerprint, threading.Lock()):
            if self._cancel.is_set():
                raise Cancelled
            own = self.results.get(case.id)
            if own and own.fingerprint == fingerprint:
                return own, False
            if earlier := self.reusable(case, fingerprint):
                return earlier, False
            folder = self.folder.start_case(f"{case.id}:{fingerprint}", probe=True)
            result = self._launch(case, folder, Turn())
            result.fingerprint = fingerprint
            self.folder.save_case(folder, result)
            self._earlier[fingerprint] = result
        self.watcher.finish(result)
        return result, True

    def kept(self, case: Case) -> CaseResult | None:
        """The result that a resumed run already has for this case."""
        earlier = self.reusable(case, self.planner.fingerprint(case))
        return None if earlier is None or _is_probe(earlier) else earlier

    def reusable(self, case: Case, fingerprint: str) -> CaseResult | None:
        """An earlier result of the same launch, if the files that it ran are as they were."""
        earlier = self._earlier.get(fingerprint)
        if earlier is None or not inputs.unchanged(self.folder.path / str(earlier.folder)):
            return None
        if earlier.status == "timeout" and (earlier.seconds or 0) < (case.timeout or float("inf")):
            return None
        return earlier.model_copy(update={"tolerances": tolerances_of(case)})

    def unfinished(self, case: Case) -> CaseResult:
        """The result of a case that an interruption or a fault left without one."""
        if case.id not in self._started:
            return self.skipped(case, "Not run.")
        since, folder = self._started[case.id]
        seconds = time.monotonic() - since
        result = self.skipped(case, f"Interrupted after {seconds:.0f} s. Its logs so far are kept.")
        result.seconds, result.folder = round(seconds, 2), str(folder.relative_to(self.folder.path))
        return result

    def skipped(self, case: Case, reason: str) -> CaseResult:
        emulated = self.pool.machines[0].emulated
        return CaseResult(
            id=case.id,
            group=self.group,
            params=case.params,
            status="skipped",
            emulated=emulated,
            notes=[reason],
        )

    def _run(self, case: Case, turn: Turn) -> CaseResult:
        try:
            if self._cancel.is_set():
                raise Cancelled
            if (earlier := self.kept(case)) and earlier.environment:
                result = judge(case, earlier, earlier.environment.gpu)
            else:
                result = self._measure(case, turn)
        except MachineFault as fault:
            if self._cancel.is_set():
                raise Cancelled from fault  # The signal that ends us may have ended Ray too.
            result = self.skipped(case, str(fault))
        except BaseException:
            self._cancel.set()  # Bad input spoils the other cases too.
            raise
        self.results[case.id] = result
        self.watcher.finish(result)
        return result

    def _measure(self, case: Case, turn: Turn) -> CaseResult:
        folder = self.folder.start_case(f"{self.group}:{case.id}" if self.group else case.id)
        result = self._launch(case, folder, turn)
        assert result.environment
        result = judge(case, result, result.environment.gpu)
        result.fingerprint = self.planner.fingerprint(case)
        self.folder.save_case(folder, result)
        return result

    def _launch(self, case: Case, folder: Path, turn: Turn) -> CaseResult:
        self.watcher.update(case, "waiting for GPUs")
        host_memory = self.planner.host_memory(case)
        with self.pool_for(case).reserve(case.gpus, host_memory, self._cancel, turn.queued) as slot:
            self.watcher.update(case, "starting")
            launch = self.planner.launch(case, slot.node)
            slot.node.start(slot.key, launch)
            self._started.setdefault(case.id, (time.monotonic(), folder))
            censor = Censor(Secrets(launch.env))
            try:
                outcome = self._follow(case, slot, folder, censor, launch.echo is not None)
            finally:
                for name, data in censor.rest().items():
                    self.folder.append(folder / name, data)
        turn.released()
        commit = next(iter(self.planner.commits(case)), None)
        result = assemble(case, launch, outcome, folder, commit)
        assert result.environment
        result.environment.borrowed = self.planner.borrowed
        result.environment.box = case.box
        result.environment.dirty = self.planner.checkout.dirty
        self.folder.save_inputs(
            folder, inputs.signatures(folder, self.planner.named_files(case), outcome.started)
        )
        check_machine(result, outcome, folder / "logs")
        result.notes += machine_notes(outcome) + _box_notes(case)
        result.group = self.group
        return result

    def _follow(
        self, case: Case, slot: Slot, folder: Path, censor: Censor, interactive: bool
    ) -> Outcome:
        give_up_at = None
        while True:
            progress = slot.node.poll(slot.key)
            for name, data in progress.chunks.items():
                self.folder.append(folder / name, censor.feed(name, data))
                if name.startswith("events/") and (phases := PHASE.findall(data)):
                    self.watcher.update(case, phases[-1].decode())
            if outcome := progress.outcome:
                # A job manager signals all of a job's processes at once, and us a moment later.
                signalled = any(e.code == -signal.SIGTERM and not e.stopped for e in outcome.exits)
                if not interactive and self._cancel.wait(1 if signalled else 0):
                    raise Cancelled
                return outcome
            if self._cancel.is_set():
                if interactive and give_up_at is None:
                    # Ctrl-C is how a server ends, so let it, and keep what was measured.
                    slot.node.interrupt(slot.key)
                    give_up_at = time.monotonic() + _INTERRUPT_SECONDS
                if time.monotonic() >= (give_up_at or 0):
                    raise Cancelled


def _box_notes(case: Case) -> list[str]:
    """For a `box` of the user's own that a reader would take for the card."""
    value = case.params.get(BOX)
    if case.box or not (is_box(value) or shipped_card(value)):
        return []
    why = "the workload uses {box}" if BOX in case.placeholders else "it has no count, as 1xL4 has"
    return [f"`box` did not choose the card. It is a parameter of your own, since {why}."]


def _is_probe(result: CaseResult) -> bool:
    """A case needs a folder of its own, or a killed run would lose it."""
    return (result.folder or "").startswith("probes/")


def _raise_cause(errors: Sequence[BaseException]) -> None:
    if errors:
        raise next((error for error in errors if not isinstance(error, Cancelled)), errors[0])
