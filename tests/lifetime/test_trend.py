from itertools import accumulate
from random import Random

import pytest

from harness.measure.timeline import POINT_LIMIT, Moment, thinned
from harness.measure.trend import growth_rate


def rate(sizes):
    return growth_rate(list(enumerate(sizes, 1)))


@pytest.mark.parametrize("rounds", [5, 6, 13, 50, 256])
def test_steady_growth_is_exact_whatever_the_warm_up(rounds):
    assert rate(7 * n + 5000 * (n > 0) for n in range(rounds)) == 7


@pytest.mark.parametrize("at", range(1, 40))
def test_one_jump_is_not_in_the_rate(at):
    assert rate(5000 * (n >= at) for n in range(40)) == 0
    assert rate(7 * n + 5000 * (n >= at) for n in range(40)) == 7


@pytest.mark.parametrize("full", range(1, 38))
def test_growth_that_stops_is_none(full):
    assert rate(min(n, full) for n in range(40)) == 0


def test_a_small_leak_shows_through_the_drivers_pages():
    assert rate(n * 300 // 2048 * 2048 for n in range(100)) == pytest.approx(300, rel=0.1)


@pytest.mark.parametrize("rounds", [10, 40, 200])
@pytest.mark.parametrize("held", [list, lambda sizes: accumulate(sizes, max)])
def test_requests_of_random_size_are_seldom_growth(rounds, held):
    """Neither the last request's memory, nor a workspace that fits the largest so far."""
    runs = ([random.randrange(1000) for _ in range(rounds)] for random in map(Random, range(300)))
    assert sum(rate(held(sizes)) > 0 for sizes in runs) <= 0.02 * 300


@pytest.mark.parametrize("seed", range(10))
def test_a_thinned_timeline_keeps_every_peak(seed):
    random = Random(seed)
    times = accumulate(random.paretovariate(0.7) for _ in range(3000))
    moments = [Moment(time, *(random.randrange(10**9) for _ in range(3))) for time in times]
    kept = thinned(moments)
    assert len(kept) <= POINT_LIMIT
    assert list(map(max, zip(*kept, strict=True))) == list(map(max, zip(*moments, strict=True)))
