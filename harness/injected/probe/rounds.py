"""Writes down what is held at the end of each round, from which the harness finds leaks."""

from __future__ import annotations

import enum
import os
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from . import kills
from .graphs import tracker
from .recorder import guarded, recorder
from .thinning import Thinning

if TYPE_CHECKING:
    from .census import Census

#: After this many, one event stands for several rounds.
_ROUNDS_IN_FULL = 256
_inside = ContextVar("vram_round", default=False)


class RoundSource(enum.IntEnum):
    """A process counts the rounds of one source, which is the highest that it has seen."""

    OPTIMIZER = 1
    PARENT = 2
    OWN = 3


class Rounds:
    def __init__(self) -> None:
        #: The rounds that are under way, in any thread or task.
        self.open: set[object] = set()
        self._begin(None)

    def _begin(self, source: RoundSource | None) -> None:
        self._source = source
        self._number = 0
        self._thinning = Thinning(_ROUNDS_IN_FULL)
        self._censuses: dict[str, Census] = {}
        #: The least that was held since the last event, in bytes and in blocks.
        self._least: dict[str, tuple[int, int]] = {}

    @guarded
    def end(self, source: RoundSource) -> None:
        if not recorder.meters or recorder.capturing:
            return
        from .census import Census
        from .meter import pinned_in_use

        with recorder.lock:
            if self._source is None or source > self._source:
                self._begin(source)
                recorder.note("rounds_begin", source=source.name.lower())
            if source != self._source:
                return
            recorder.rounds = self._number = self._number + 1
            meters = [meter for meter in recorder.meters if meter.has_context()]
            for meter in meters:
                size, count = meter.in_use()
                count += tracker.alive  # A graph's pool is in none of the counters.
                least = self._least.get(meter.uuid, (size, count))
                self._least[meter.uuid] = (min(size, least[0]), min(count, least[1]))
                if meter.uuid not in self._censuses:
                    self._censuses[meter.uuid] = Census(meter.index, meter.uuid)
                self._censuses[meter.uuid].round_ended(self._number, size, count)
            if self._thinning.due():
                readings = {meter.uuid: meter.read_if_still() for meter in meters}
                held = {
                    uuid: {**reading, "bytes": self._least[uuid][0], "blocks": self._least[uuid][1]}
                    for uuid, reading in readings.items()
                    if reading
                }
                recorder.note(
                    "round",
                    number=self._number,
                    held=held,
                    open=len(self.open),
                    in_pinned=pinned_in_use(),
                )
                self._least = {}


rounds = Rounds()


@contextmanager
def own_round() -> Iterator[None]:
    """One that raises counts, since error paths leak too. One inside another does not."""
    if _inside.get() or not recorder.journal:
        yield
        return
    _inside.set(True)
    rounds.open.add(token := object())
    counts = True
    try:
        yield
    except BaseException as error:
        counts = isinstance(error, GeneratorExit) or (
            isinstance(error, Exception) and "out of memory" not in str(error)
        )
        raise
    finally:
        _inside.set(False)
        rounds.open.discard(token)
        if counts:
            end_own_round()


@guarded
def end_own_round() -> None:
    rounds.end(RoundSource.OWN)
    # An engine's memory is in its workers, which cannot tell where a round ends.
    for pid in kills.descendants():
        kills.ask(pid, kills.END_ROUND)


class Steps:
    """Makes an optimizer's step a round. Of several, the one that steps most often counts."""

    def __init__(self) -> None:
        self._leader: weakref.ref[Any] | None = None
        self._since_leader: set[int] = set()
        self._stepping = False

    def before_step(self, *_: object) -> None:
        if not _is_compiling():
            self._stepping = True

    def after_step(self, optimizer: object, *_: object) -> None:
        # An optimizer that wraps or extends another announces one step twice.
        if not _is_compiling() and self._stepping:
            self._stepping = False
            self._stepped(optimizer)

    @guarded
    def _stepped(self, optimizer: object) -> None:
        if not recorder.meters or recorder.capturing:
            return
        from . import training

        training.step_ended()
        # Each test's training is a program of its own.
        if "PYTEST_CURRENT_TEST" in os.environ and recorder.runs_tests:
            return
        leader = self._leader and self._leader()
        if leader is None or leader is optimizer or id(optimizer) in self._since_leader:
            self._leader, self._since_leader = weakref.ref(optimizer), set()
            rounds.end(RoundSource.OPTIMIZER)
        else:
            self._since_leader.add(id(optimizer))


def _is_compiling() -> bool:
    import torch

    return bool(torch.compiler.is_compiling())


@guarded
def watch_optimizers(module: Any) -> None:
    steps = Steps()
    module.register_optimizer_step_pre_hook(steps.before_step)
    module.register_optimizer_step_post_hook(steps.after_step)
