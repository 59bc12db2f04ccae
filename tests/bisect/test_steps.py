"""The search alone, over histories that are lists of levels."""

import random
from itertools import accumulate, pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.search.algorithms.levels import OOM, Sample
from harness.search.algorithms.steps import find_steps

THRESHOLD = 32
seeded = settings(derandomize=True, deadline=None, max_examples=100, database=None)


def history(count, steps, broken=()):
    levels = accumulate(steps.get(index, 0) for index in range(count))
    return [None if index in broken else level for index, level in enumerate(levels)]


def search(levels, jitter=lambda point, attempt: 0, shaky=False, **options):
    rounds = []

    def evaluate(points):
        rounds.append(list(points))
        return [
            Sample(None if levels[p] is None else levels[p] + jitter(p, attempt), shaky)
            for p, attempt in points
        ]

    found = find_steps(len(levels), evaluate, THRESHOLD, **options)
    launches = [point for each in rounds for point in each]
    assert len(set(launches)) == len(launches)
    return found, len(launches), len(rounds)


def sides(spans):
    return [(span.first, span.last) for span in spans]


@pytest.mark.parametrize("count", [64, 65])
@pytest.mark.parametrize("size", [32, 33, 1000, -64, OOM])
@pytest.mark.parametrize("width", [1, 4])
def test_one_step_in_64_commits_takes_at_most_ten_launches(count, size, width):
    for at in range(1, count):
        found, launches, _ = search(history(count, {at: size}), shaky=True, width=width)
        assert (sides(found.steps), found.creep) == ([(at - 1, at)], [])
        assert launches <= 10


@seeded
@given(
    st.dictionaries(st.integers(1, 63), st.integers(32, 4000), min_size=1, max_size=4),
    st.sets(st.integers(1, 62), max_size=6),
    st.integers(1, 50),
    st.integers(0, 9),
    st.integers(1, 4),
    st.booleans(),
)
def test_steps_match_an_exhaustive_search(steps, scattered, start, length, width, speculate):
    levels = history(64, steps, scattered | set(range(start, start + length)))
    running = [index for index, level in enumerate(levels) if level is not None]
    expected = [(a, b) for a, b in pairwise(running) if levels[a] != levels[b]]
    found, _, _ = search(levels, width=width, speculate=speculate)
    assert (sides(found.steps), found.creep) == (expected, [])


def test_a_long_stretch_that_does_not_run_is_not_walked_through():
    found, launches, _ = search(history(1000, {500: 100}, range(300, 700)))
    assert sides(found.steps) == [(299, 700)]
    assert launches <= 30


def test_growth_before_an_oom_and_a_step_back_are_found():
    found, _, _ = search(history(64, {10: 900, 20: -200, 40: OOM}))
    assert [(span.last, span.change) for span in found.steps] == [(10, 900), (20, -200), (40, OOM)]


def test_creep_is_not_blamed_on_a_commit():
    found, launches, _ = search(history(64, dict.fromkeys(range(1, 64), 4)))
    assert (found.steps, sides(found.creep)) == ([], [(0, 63)])
    assert launches <= 20


def test_a_step_is_told_from_the_creep_around_it():
    found, _, _ = search(history(64, dict.fromkeys(range(1, 64), 3) | {30: 200}))
    assert (sides(found.steps), sides(found.creep)) == ([(29, 30)], [(0, 29), (30, 63)])


@pytest.mark.parametrize("amplitude", [8, 24])
def test_noise_makes_no_culprits_and_hides_none(amplitude):
    right = 0
    for seed in range(200):
        noise = random.Random(seed)
        at = noise.randrange(1, 64)
        found, _, _ = search(
            history(64, {at: 128}), lambda *_, noise=noise: noise.uniform(-amplitude, amplitude)
        )
        assert (at - 1, at) in sides(found.steps)
        right += len(found.steps) == 1 and not found.creep
    assert right >= (200 if 2 * amplitude < THRESHOLD else 190)


@pytest.mark.parametrize("fluke", [70, 500, OOM])
def test_one_wild_launch_is_outvoted(fluke):
    levels = history(64, {50: OOM if fluke == OOM else 200})
    found, _, _ = search(levels, lambda *launch: fluke if launch == (31, 0) else 0, shaky=True)
    assert sides(found.steps) == [(49, 50)]


@pytest.mark.parametrize("count", [2, 3, 4, 10, 17, 64])
@pytest.mark.parametrize("width", [2, 3, 8])
def test_extra_launches_are_spent_only_to_shorten_the_wait(count, width):
    def worst(**options):
        costs = [search(history(count, {at: 100}), **options)[1:] for at in range(1, count)]
        return map(max, zip(*costs, strict=True))

    launches, _ = worst()
    same, rounds = worst(width=width)
    more, fewer = worst(width=width, speculate=True)
    assert same == launches
    assert more <= launches or fewer < rounds


def launches_with(suspects, count, step):
    asked = []

    def evaluate(points):
        asked.extend(points)
        return [Sample(100 * (point >= step)) for point, _ in points]

    found = find_steps(count, evaluate, 10, suspects=suspects, steady=True)
    assert [span.last for span in found.steps] == [step]
    return len(asked)


@pytest.mark.parametrize("seed", range(20))
def test_suspects_save_launches_when_right_and_cost_at_most_two_when_wrong(seed):
    rng = random.Random(seed)
    count = rng.randrange(3, 400)
    suspects = rng.sample(range(1, count), min(rng.randrange(1, 9), count - 1))
    for step in range(1, count, 7):
        assert launches_with(suspects, count, step) <= launches_with((), count, step) + 2
    assert launches_with([130], 275, 130) == 4
