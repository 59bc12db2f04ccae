"""Runs the experiments, and writes a line of JSON for each: its readings, or its error.

This process never touches CUDA, so it can fork workers that have torch already imported. A CUDA
error may spoil a context for good, so after any failure a new worker takes over what is left.
"""

from __future__ import annotations

import json
import multiprocessing
import os
import signal
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from . import basics, communicators, graphs
from .card import Card

Experiment = Callable[[Card], Any]

#: NCCL can take tens of seconds to start on a large box. The rest need a second or two.
_PATIENCE_SECONDS = 90.0


def sittings(gpus: int) -> list[Sequence[Experiment]]:
    """Each gets a process of its own, since much is paid only once, and graphs' memory stays."""
    most: list[Experiment] = [*basics.EXPERIMENTS, *graphs.EXPERIMENTS]
    if gpus == 1:
        return [most, [communicators.one_rank]]
    return [[*most, basics.links], [communicators.one_rank], [communicators.two_ranks]]


def supervise(experiments: Sequence[Experiment]) -> Iterator[dict[str, Any]]:
    context = multiprocessing.get_context("fork")
    left = list(experiments)
    while left:
        answers, writer = context.Pipe(duplex=False)
        worker = context.Process(target=_work, args=(left, writer))
        worker.start()
        writer.close()
        assert worker.pid
        try:
            answer: dict[str, Any] = {}
            while left and "error" not in answer:
                started = time.monotonic()
                answer = _next_answer(answers)
                seconds = round(time.monotonic() - started, 2)
                yield {"name": left.pop(0).__name__, "seconds": seconds, **answer}
        finally:
            with suppress(ProcessLookupError):
                os.killpg(worker.pid, signal.SIGKILL)
            worker.join(_PATIENCE_SECONDS)


def _next_answer(answers: Connection) -> dict[str, Any]:
    if not answers.poll(_PATIENCE_SECONDS):
        return {"error": f"no answer in {_PATIENCE_SECONDS:g} s"}
    try:
        return dict(answers.recv())
    except EOFError:
        return {"error": "its process died"}


def _work(experiments: Sequence[Experiment], answers: Connection) -> None:
    os.setpgid(0, 0)  # So that a second rank ends with it.
    card = Card(0)
    try:
        for experiment in experiments:
            answers.send({"readings": experiment(card)})
    except Exception as error:
        traceback.print_exc()
        first_line = str(error).strip().partition("\n")[0]
        answers.send({"error": f"{type(error).__name__}: {first_line}"})


def main(file: str, gpus: str) -> None:
    with open(file, "w", encoding="utf-8") as out:
        for experiments in sittings(int(gpus)):
            for line in supervise(experiments):
                print(json.dumps(line), file=out, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
