"""Launches that `boundary` needs on modelled memory curves, beside plain bisection.

    python benchmarks/search.py [SEEDS]

Points are run one at a time, and every launch counts. No GPU is involved.
"""

import random
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import median

from harness import GiB, MiB
from harness.matrix.axis import DEFAULT_SIZES
from harness.search.algorithms.aim import Extrapolation
from harness.search.algorithms.boundary import find_edges
from harness.search.algorithms.edge import Edge
from harness.search.algorithms.graphs import GraphAim
from harness.search.algorithms.reading import Aim, Reading, blind

ROOM = 20 * GiB


@dataclass(frozen=True)
class Curve:
    count: int
    read: Callable[[int], Reading]
    aim: Aim


def rounded(size: float) -> int:
    """Up to the 2 MiB in which allocators and drivers grow."""
    return -int(-size // (2 * MiB)) * 2 * MiB


def growing(rng: random.Random, shape: Callable[[int], float], requests: int = 1) -> Curve:
    """1,000 values. A failure reports only the one of its equal `requests` that was refused."""
    edge = rng.randrange(999)
    scale = ROOM / (shape(edge) + rng.uniform(0.1, 0.9) * (shape(edge + 1) - shape(edge)))

    def read(index: int) -> Reading:
        need = scale * shape(index)
        if index <= edge:
            return Reading("pass", spare={"run": max(ROOM - rounded(need), 0)})
        request = need / requests
        return Reading("fail", spare={"run": min(ROOM % request - request, 0)})

    return Curve(1000, read, Extrapolation())


def linear(rng: random.Random, requests: int) -> Curve:
    return growing(rng, lambda index: index + 1, requests)


def uneven(rng: random.Random) -> Curve:
    """Each value adds from half to one and a half times the mean."""
    totals = [0.0]
    for _ in range(1000):
        totals.append(totals[-1] + rng.uniform(0.5, 1.5))
    return growing(rng, lambda index: totals[index + 1], requests=8)


def bent(rng: random.Random, share: float) -> Curve:
    """`share` of the growth over the range is quadratic."""
    return growing(rng, lambda i: (1 - share) * (i + 1) + share * (i + 1) ** 2 / 1000, requests=8)


def stepped(rng: random.Random) -> Curve:
    tread = rng.choice([8, 16, 64, 128])
    stair = ROOM / (rng.randrange(1, 999 // tread + 1) + rng.random())

    def read(index: int) -> Reading:
        spare = ROOM - stair * (index // tread + 1)
        return Reading("pass" if spare >= 0 else "fail", spare={"run": spare})

    return Curve(1000, read, Extrapolation())


def reporting(rng: random.Random, spare: Callable[[int], float]) -> Curve:
    """An edge that has nothing to do with what the launches report."""
    edge = rng.randrange(999)

    def read(index: int) -> Reading:
        if index <= edge:
            return Reading("pass", spare={"run": spare(index)})
        return Reading("fail", spare={"run": -spare(index)})

    return Curve(1000, read, Extrapolation())


def noisy(rng: random.Random) -> Curve:
    """Headroom is off by up to 32 MiB either way."""
    curve, errors = linear(rng, 8), [rng.uniform(-32, 32) * MiB for _ in range(1000)]

    def read(index: int) -> Reading:
        reading = curve.read(index)
        spare = reading.spare["run"] + errors[index]
        return replace(reading, spare={"run": max(spare, 0)}) if spare > 0 else reading

    return replace(curve, read=read)


def misleading(rng: random.Random) -> Curve:
    figures = [rng.uniform(0, ROOM) for _ in range(1000)]
    return reporting(rng, figures.__getitem__)


def model(rng: random.Random, phases: int) -> Curve:
    """Weights, and phases that each hold tensors of a fixed size and tensors that grow."""
    weights, reach = rng.uniform(0.2, 0.7) * ROOM, rng.uniform(5, 990)
    needs = {}
    for phase in range(phases):
        fixed, shares = rng.uniform(0, 0.2) * ROOM, [rng.random() for _ in range(6)]
        rate = (ROOM - weights - fixed) / (reach * rng.uniform(1, 1 + phase)) / sum(shares)
        needs[f"phase{phase}"] = weights + fixed, [rate * share for share in shares]

    def read(index: int) -> Reading:
        spare: dict[str, float] = {}
        for phase, (used, rates) in needs.items():
            for rate in rates:
                if (used := used + rounded(rate * (index + 1))) > ROOM:
                    return Reading("fail", spare={phase: ROOM - used})
            spare[phase] = ROOM - used
        return Reading("pass", spare=spare, used=ROOM - min(spare.values()))

    return Curve(1000, read, Extrapolation(lambda index: index + 1))


def power(rng: random.Random, exponent: float) -> Curve:
    return growing(rng, lambda index: (index + 1) ** exponent, requests=8)


def graphs(rng: random.Random, shared_pool: bool, set_up: float = 0, jitter: float = 0.1) -> Curve:
    """67 sizes, captured largest first. Each costs the driver about the same."""
    sizes, each = DEFAULT_SIZES, rng.uniform(8, 48) * MiB
    driver = {size: each * rng.uniform(1 - jitter, 1 + jitter) for size in sizes}
    per_token = rng.uniform(0.05, 0.5) * MiB

    def costs(index: int) -> dict[int, float]:
        pooled = {sizes[index]} if shared_pool else set(sizes)
        return {
            size: rounded(driver[size] + set_up * (size == sizes[index]))
            + rounded(per_token * size * (size in pooled))
            for size in reversed(sizes[: index + 1])
        }

    edge = rng.randrange(66)
    room = rng.uniform(sum(costs(edge).values()), sum(costs(edge + 1).values()))

    def read(index: int) -> Reading:
        captured: dict[int, float] = {}
        left = room
        for size, cost in costs(index).items():
            if cost > left:
                return Reading("fail", spare={"capture": -2 * MiB}, captured=captured)
            captured[size] = cost
            left -= cost
        return Reading("pass", spare={"capture": left}, captured=captured)

    return Curve(len(sizes), read, GraphAim(sizes, sizes, ["capture"]))


CURVES: dict[str, Callable[[random.Random], Curve]] = {
    "67 graph sizes, one pool": partial(graphs, shared_pool=True),
    "67 graph sizes, a pool each": partial(graphs, shared_pool=False),
    "linear, one tensor": partial(linear, requests=1),
    "linear, many tensors": partial(linear, requests=40),
    "linear, uneven": uneven,
    "linear, noisy": noisy,
    "slightly bent": partial(bent, share=0.1),
    "quadratic": partial(bent, share=1),
    "stepped": stepped,
    "flat": partial(reporting, spare=lambda index: GiB),
    "misleading": misleading,
}
#: Written after the aiming rule was settled. Do not change the rule to suit these.
HELD_OUT: dict[str, Callable[[random.Random], Curve]] = {
    "67 graph sizes, a set-up cost": partial(graphs, shared_pool=True, set_up=64 * MiB),
    "67 graph sizes, uneven": partial(graphs, shared_pool=True, jitter=0.4),
    "weights and one phase": partial(model, phases=1),
    "weights and three phases": partial(model, phases=3),
    "power of 0.8": partial(power, exponent=0.8),
    "power of 1.3": partial(power, exponent=1.3),
}


def search(curve: Curve, aim: Aim, width: int = 1) -> tuple[list[Edge], list[Sequence[int]]]:
    """The edges, and the points of each round."""
    rounds: list[Sequence[int]] = []

    def evaluate(points: Sequence[int]) -> list[Reading]:
        rounds.append(points)
        return [curve.read(point) for point in points]

    opening = getattr(aim, "opening", None)
    return find_edges(evaluate, curve.count, aim, width=width, opening=opening), rounds


def launches(curve: Curve, aim: Aim) -> int:
    return sum(map(len, search(curve, aim)[1]))


def main(seeds: int = 500) -> None:
    print(
        f"{'curve':30}{'median':>8}{'most':>6}{'plain median':>14}{'most':>6}{'worst excess':>14}"
    )
    for name, make in (CURVES | HELD_OUT).items():
        curves = [make(random.Random(seed)) for seed in range(seeds)]
        aimed = [launches(curve, curve.aim) for curve in curves]
        plain = [launches(curve, blind) for curve in curves]
        excess = max(ours - theirs for ours, theirs in zip(aimed, plain, strict=True))
        print(
            f"{name:30}{median(aimed):8g}{max(aimed):6}{median(plain):14g}{max(plain):6}{excess:+14}"
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
