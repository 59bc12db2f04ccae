"""The edge search against exhaustive search, on modelled curves."""

import random
from statistics import median

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.search import CURVES, Curve, launches, search
from harness.search.algorithms.aim import Extrapolation
from harness.search.algorithms.boundary import find_edges
from harness.search.algorithms.edge import Edge, Inconclusive
from harness.search.algorithms.reading import Reading, blind

seeded = settings(derandomize=True, max_examples=80, deadline=None, database=None)
PASS, FAIL, BROKEN = Reading("pass"), Reading("fail", "device"), Reading("broken")
STARVED = Reading("fail", "cache")


def exhaustive(readings):
    pairs = [
        (i, j) for low in range(len(readings) - 1) for i, j in ((low, low + 1), (low + 1, low))
    ]
    return [
        Edge(i, j)
        for i, j in pairs
        if (readings[i].verdict, readings[j].verdict) == ("pass", "fail")
    ]


def plain_bisection(count, low_side):
    low, high, cost = 0, count - 1, 2
    while high - low > 1:
        middle, cost = (low + high) // 2, cost + 1
        low, high = (middle, high) if middle <= low_side else (low, middle)
    return cost


def over(readings, aim=blind, width=1):
    return search(Curve(len(readings), readings.__getitem__, aim), aim, width)


def doubt(readings, **options):
    with pytest.raises(Inconclusive) as raised:
        over(readings, **options)
    return raised.value.reason, raised.value.points


@pytest.mark.parametrize("name", CURVES)
def test_each_curve_gives_the_true_edge_either_way_round(name):
    for seed in range(8):
        curve = CURVES[name](random.Random(seed))
        readings = [curve.read(index) for index in range(curve.count)]
        for ordered, aim in ((readings, curve.aim), (readings[::-1], Extrapolation())):
            [edge], rounds = over(ordered, aim)
            points = [point for points in rounds for point in points]
            assert [edge] == exhaustive(ordered)
            assert len(points) == len(set(points))
            assert {edge.last_pass, edge.first_fail} <= set(points)
            lower = min(edge.last_pass, edge.first_fail)
            assert len(points) <= plain_bisection(curve.count, lower) + 2


@pytest.mark.parametrize(
    "name", [name for name in CURVES if name.startswith(("67", "linear", "slightly"))]
)
def test_the_median_search_is_short(name):
    curves = [CURVES[name](random.Random(seed)) for seed in range(1000, 1101)]
    assert median(launches(c, c.aim) for c in curves) <= (3 if curves[0].count == 67 else 6)


@seeded
@given(st.integers(2, 40) | st.integers(2, 5000), st.integers(), st.booleans(), st.booleans())
def test_no_aim_costs_more_than_two_launches_above_plain_bisection(count, seed, rising, ends_first):
    rng = random.Random(seed)
    lower = rng.randrange(count - 1)
    sides = (PASS, FAIL) if rising else (FAIL, PASS)
    readings = [sides[index > lower] for index in range(count)]

    def wild(seen, passing, failing):
        return rng.choice([None, passing, failing, rng.randint(*sorted((passing, failing)))])

    wild.opening = None if ends_first else rng.randrange(count) if rising else 0
    edges, rounds = over(readings, wild)
    assert edges == [Edge(lower, lower + 1) if rising else Edge(lower + 1, lower)]
    assert sum(map(len, rounds)) <= plain_bisection(count, lower) + 2


@seeded
@given(st.integers(0, 40), st.integers(1, 40), st.integers(0, 40), st.integers(1, 4))
def test_a_window_is_found_between_two_kinds_of_failure(below, inside, above, width):
    readings = [STARVED] * (below + 1) + [PASS] * inside + [FAIL] * (above + 1)
    edges, rounds = over(readings, width=width)
    assert edges == exhaustive(readings)
    points = [point for points in rounds for point in points]
    assert len(points) == len(set(points))


@seeded
@given(
    st.lists(
        st.builds(
            Reading,
            st.sampled_from(["pass", "fail", "broken"]),
            st.sampled_from(["cache", "device"]),
            st.dictionaries(st.sampled_from("ab"), st.integers(-4, 4)),
        ),
        min_size=2,
        max_size=30,
    ),
    st.integers(1, 4),
)
def test_any_evidence_gives_real_edges_or_none(readings, width):
    try:
        edges, _ = over(readings, Extrapolation(slopes={"a": -1}), width)
    except Inconclusive as error:
        assert error.points
    else:
        assert edges and set(edges) <= set(exhaustive(readings))


def test_searches_without_an_answer_say_why():
    assert doubt([PASS] * 9) == ("both_pass", (0, 8))
    assert doubt([FAIL] * 9) == ("both_fail", (0, 8))
    assert doubt([STARVED] * 3 + [FAIL] * 6) == ("no_window", (2, 3))
    assert doubt([PASS] * 8 + [BROKEN]) == ("broken", (8,))
    assert doubt([PASS] * 4 + [BROKEN] + [FAIL] * 4) == ("broken", (4,))
    assert doubt([PASS, FAIL, PASS, PASS, FAIL], width=3)[0] == "contradiction"


def test_crashes_away_from_the_edge_are_stepped_around():
    readings = [PASS] * 40 + [BROKEN] * 20 + [PASS] * 15 + [FAIL] * 25
    assert over(readings)[0] == [Edge(74, 75)]


def test_repeats_confirm_an_edge_or_expose_it():
    asked = []

    def evaluate(points, flaky=None):
        verdicts = [FAIL if p > 5 or (p == flaky and p in asked) else PASS for p in points]
        asked.extend(points)
        return verdicts

    assert find_edges(evaluate, 10, repeat=3) == [Edge(5, 6)]
    assert (asked.count(5), asked.count(6), asked.count(0)) == (3, 3, 1)
    asked.clear()
    with pytest.raises(Inconclusive, match="flaky"):
        find_edges(lambda points: evaluate(points, flaky=5), 10, repeat=2)


def test_idle_gpus_shorten_the_wait_and_are_left_idle_when_they_would_not():
    readings = [PASS] * 700 + [FAIL] * 300
    assert len(over(readings, width=4)[1]) <= 6 < len(over(readings)[1])
    # Ten gaps take two rounds with three points each, just as they would with eight.
    assert max(map(len, over([PASS] * 4 + [FAIL] * 7, width=8)[1])) == 3


def test_a_growing_phase_is_seen_behind_a_tighter_flat_one():
    def read(index):
        spare = {"profile": 10, "serve": 700.5 - index}
        return Reading("pass", spare=spare) if index <= 700 else Reading("fail", spare={"serve": 0})

    assert launches(Curve(1000, read, blind), Extrapolation()) == 4


def test_one_pass_is_enough_where_all_memory_grows_with_the_value():
    def read(index):
        spare = {"run": max(150.5 - (index + 1), 0)}
        return Reading("pass" if index < 150 else "fail", spare=spare, used=index + 1)

    assert launches(Curve(1000, read, blind), Extrapolation(lambda index: index + 1)) == 3


@pytest.mark.parametrize("opening", [0, 4])
def test_an_opening_launch_leaves_the_answers_that_need_the_ends_as_they_are(opening):
    def aim(readings, passing, failing):
        return passing

    aim.opening = opening
    assert doubt([PASS] * 9, aim=aim) == ("both_pass", (0, 8))
    assert doubt([FAIL] * 9, aim=aim) == ("both_fail", (0, 8))
    assert doubt([PASS] * 8 + [BROKEN], aim=aim) == ("broken", (8,))
    assert over([FAIL] * 2 + [PASS] * 7, aim)[0] == [Edge(2, 1)]
    assert over([STARVED] * 5 + [PASS] * 2 + [FAIL] * 2, aim)[0] == [Edge(5, 4), Edge(6, 7)]
