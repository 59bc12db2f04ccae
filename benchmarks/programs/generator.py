"""Makes an allocation program from a seed, and plants a regression in one.

A step is a name and its arguments, and `interpreter.py` has a method for each name. The last
argument of a block, such as a phase, a graph or a child, is a list of further steps.
"""

import copy
import itertools
import random
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from harness.units import GiB, KiB, MiB

Step = list[Any]

PLANTED_BYTES = 64 * MiB
_PHASES = ("load", "profile", "kv_cache", "capture", "warmup", "serve")
_PROCESSES = ("child", "resident", "rival")
_BLOCKS = ("phase", "stream", "thread", "pool", "graph", *_PROCESSES)
#: How often each kind of step is drawn.
_WEIGHTS = {
    "take": 30,
    "drop": 22,
    "scratch": 14,
    "churn": 2,
    "loop": 2,
    "empty_cache": 2,
    "kernel": 1.5,
    "matmul": 1,
    "stream": 3,
    "lend": 1,
    "thread": 2,
    "pool": 2,
    "graph": 4,
    "drop_owner": 2,
    "raw": 1.5,
    "meddle": 2,
    "child": 0.5,
    "resident": 0.2,
}
#: What may happen during a capture, or in a pool.
_PLAIN = ("take", "drop", "scratch", "loop")
_MEDDLING = ("history_off", "history_on", "snapshot", "reset_peaks", "reset_totals")


@dataclass(frozen=True)
class Program:
    #: The steps of each rank, which has a GPU to itself.
    ranks: list[list[Step]]
    #: What a neighbour holds of each GPU from the start, beyond its context.
    neighbour: int = 0


def has_children(steps: list[Step]) -> bool:
    return any(name in _PROCESSES for path, _ in _blocks(steps) for name in path)


def generate(seed: int) -> Program:
    rng = random.Random(seed)
    ranks = [_Process(rng).steps() for _ in range(rng.choice([1, 1, 1, 1, 2]))]
    # Headroom is a bound by design in these two, so they test only that it is safe.
    if (rare := rng.random()) < 0.01:
        ranks[0].insert(0, ["fraction", rng.uniform(0.7, 0.9)])
    elif rare < 0.02:
        ranks[0].insert(0, ["rival", _Process(rng, child=True).steps()])
    return Program(ranks, rng.choice([0, rng.randrange(1024) * 2 * MiB]))


class _Process:
    def __init__(self, rng: random.Random, child: bool = False) -> None:
        self._rng = rng
        self._child = child
        self._names = itertools.count()
        self._largest = rng.choice([64 * MiB, 256 * MiB] + [GiB] * (not child))
        self._tensors: list[int] = []
        #: Graphs and pools that are alive, and raw allocations.
        self._graphs: list[int] = []
        self._pools: list[int] = []
        self._raw: list[int] = []

    def steps(self) -> list[Step]:
        rng = self._rng
        steps: list[Step] = [["expandable"]] if rng.random() < 0.2 else []
        length = rng.randint(5, 15 if self._child else 70)
        if rng.random() < 0.6:
            names = sorted(rng.sample(_PHASES, rng.randint(2, 5)), key=_PHASES.index)
            steps += [["phase", name, self._block(length // len(names) + 1)] for name in names]
        else:
            steps += self._block(length)
        return steps

    def _block(self, length: int, kinds: tuple[str, ...] = tuple(_WEIGHTS)) -> list[Step]:
        if self._child:
            kinds = tuple(kind for kind in kinds if kind not in ("child", "resident"))
        drawn = self._rng.choices(kinds, [_WEIGHTS[kind] for kind in kinds], k=length)
        return [["scratch", self._size()], *filter(None, map(self._step, drawn))]

    def _size(self) -> int:
        """Small, medium and large blocks, which PyTorch treats differently, and round sizes."""
        rng = self._rng
        top = rng.choices([MiB, 20 * MiB, self._largest], [2, 2, 6])[0]
        size = int(top * rng.random() ** 2) + 1
        return size if rng.random() < 0.5 else -(-size // (top // 16)) * (top // 16)

    def _new(self, alive: list[int]) -> int:
        alive.append(next(self._names))
        return alive[-1]

    def _old(self, alive: list[int]) -> int:
        return alive.pop(self._rng.randrange(len(alive)))

    def _step(self, kind: str) -> Step | None:
        rng, few = self._rng, self._rng.randint(1, 5)
        match kind:
            case "take":
                return ["take", self._new(self._tensors), self._size()]
            case "drop" | "lend":
                return [kind, self._old(self._tensors)] if self._tensors else None
            case "scratch":
                return ["scratch", self._size()]
            case "churn":
                return ["loop", rng.choices([100, 8000], [19, 1])[0], [rng.randint(1, 64 * KiB)]]
            case "loop":
                return ["loop", few, [self._size() for _ in range(rng.randint(2, 5))]]
            case "stream":
                return ["stream", rng.randrange(3), self._block(few, (*_PLAIN, "lend"))]
            case "thread":
                return ["thread", self._block(few, (*_PLAIN, "empty_cache", "kernel"))]
            case "pool":
                reuse = self._pools and rng.random() < 0.3
                pool = rng.choice(self._pools) if reuse else self._new(self._pools)
                return ["pool", pool, self._block(few, _PLAIN)]
            case "graph":
                shared = rng.choice(self._graphs) if self._graphs and rng.random() < 0.4 else None
                return ["graph", self._new(self._graphs), shared, self._block(few, _PLAIN)]
            case "drop_owner":
                alive = rng.choice([self._graphs, self._pools])
                return ["drop", self._old(alive)] if alive else None
            case "raw" if self._raw and rng.random() < 0.5:
                return ["raw_free", self._old(self._raw)]
            case "raw":
                name = self._new(self._raw) if rng.random() < 0.5 else None
                return ["raw", name, self._size()]
            case "meddle":
                return [rng.choice(_MEDDLING)]
            case "child":
                ending = rng.choice(["os._exit", "SIGKILL"])
                return ["child", ending, _Process(rng, child=True).steps()]
            case "resident":
                return ["resident", _Process(rng, child=True).steps()]
        return [kind]


def plant(program: Program, seed: int) -> tuple[Program, str]:
    """The program with 64 MiB more at a random place, and that place in words."""
    rng = random.Random(f"plant {seed}")
    planted = copy.deepcopy(program)
    places = [
        (rank, path, block)
        for rank, steps in enumerate(planted.ranks)
        for path, block in _blocks(steps)
        if not any(step[0] == "phase" for step in block)
    ]
    rank, path, block = rng.choice(places)
    first = sum(step[0] in ("expandable", "fraction", "rival") for step in block)
    inside = path[-1].split()[0] if path else None
    kinds = ["leak"] + ["raw leak"] * (inside != "graph") + ["buffer"] * (inside == "phase")
    kind = rng.choice(kinds)
    if kind == "buffer":  # It lasts for one phase only, and may hide under another's peak.
        block[:] = [["take", "planted", PLANTED_BYTES], *block, ["drop", "planted"]]
    else:
        step = ["take" if kind == "leak" else "raw", "planted", PLANTED_BYTES]
        block.insert(rng.randint(first, len(block)), step)
    return planted, f"{kind} in {' > '.join([f'rank {rank}', *path])}"


def _blocks(
    steps: list[Step], path: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], Step]]:
    yield path, steps
    for step in steps:
        if step[0] in _BLOCKS:
            name = f"phase {step[1]}" if step[0] == "phase" else step[0]
            yield from _blocks(step[-1], (*path, name))
