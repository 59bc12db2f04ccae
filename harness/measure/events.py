"""Reads the probe's event files: one per process, one JSON object per line.

process      name (the launched process that it descends from), pid, python, started
cuda         torch, cuda, allocator, totals (bytes by GPU UUID, in the process's order), free,
             phase, test (the one that was running when the process was started)
sample       number, why, phase (from now on), gpus (a reading each), pinned, thinned (some were
             left out before it); ends an interval
tick         gpus, pinned; a timed look that ends no interval
history      gpu, first (its place), columns and values (the allocator's entries), settings
allocator    kind: something other than the caching allocator as its model knows it
graph_freed  graph
report       figures, from the engine
engine       name, variables
arguments    params (as a matrix has them), defaults (of the rest), variables, model_config, python,
             quantized_apart (a file other than the config says so)
compile_cache  state (cold, warm or null)
error        fatal, where (phase, size, mode, time), chain (exceptions, root cause first)
lines        gpu, rows (file, line, function, source, peak live bytes); with --stacks
peak         gpu, bytes, rows (the same, with live bytes, then tensors and caller); the highest yet
holders      gpu, rows, parts (of a training step); just after an OOM
training     gpu, parts; in the first steps
rounds_begin source; rounds before it were of a lesser source, and do not count
round        number, held (a reading for each GPU, with the least bytes and blocks), in_pinned,
             open (the other rounds that were under way)
census       gpu, round, rows (changes since the last census), garbage (the rows that are)
test         nodeid, started, peak, retained, rows, holders (what earlier tests still hold)
test_oom     nodeid: a test that failed for lack of memory
test_amended nodeid, retained, rows: the rest of what it left went with a fixture
fixture      name, scope, held, retained, rows
retained     gpu, since (its engine's start), tensors, non_torch, rows; the last look counts
holdings     gpu, since, ended, parts (live bytes by the phase that made them); just after a failure
complaint    text: something that the probe could not measure
exit         from a process that imported torch but never used CUDA
"""

import json
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

Event = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Trace:
    """All that one process recorded."""

    name: str
    pid: int
    python: str
    events: list[Event]

    def all(self, kind: str) -> list[Event]:
        return [event for event in self.events if event["event"] == kind]

    def last(self, kind: str) -> Event | None:
        return next((event for event in reversed(self.events) if event["event"] == kind), None)

    @property
    def torch_version(self) -> tuple[int, ...]:
        """Major and minor, or empty if the process never started CUDA."""
        cuda = self.last("cuda")
        return tuple(map(int, re.findall(r"\d+", cuda["torch"])[:2])) if cuda else ()

    @cached_property
    def totals(self) -> dict[str, int]:
        cuda = self.last("cuda")
        return cuda["totals"] if cuda else {}


def read_traces(folder: Path) -> list[Trace]:
    traces = []
    for file in folder.glob("*.jsonl"):
        events = _read(file)
        if events and events[0]["event"] == "process":
            head = events[0]
            traces.append(Trace(head["name"], head["pid"], head["python"], events))
    return sorted(traces, key=lambda trace: trace.events[0]["time"])


def _read(file: Path) -> list[Event]:
    events = []
    for line in file.read_bytes().splitlines():
        try:
            events.append(json.loads(line))
        except ValueError:
            continue  # A kill or a full disk can cut a line short.
    return events
