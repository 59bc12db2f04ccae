"""Causes and fixes against exhaustive search."""

from itertools import combinations

from hypothesis import given, settings
from hypothesis import strategies as st

from harness.search.algorithms.subsets import explain

KEYS = "abcdef"
SUBSETS = [frozenset(keys) for size in range(7) for keys in combinations(KEYS, size)]
seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)


def least(sets):
    sets = list(sets)
    return {each for each in sets if not any(other < each for other in sets)}


def run(outcome, keys=KEYS, limit=None):
    tried = []

    def trial(sets):
        tried.extend(sets)
        return [outcome(each) for each in sets]

    found = explain(trial, keys, limit)
    assert len(tried) == len(set(tried))
    return found, tried


@seeded
@given(st.lists(st.sampled_from(SUBSETS[1:]), min_size=1, max_size=4))
def test_every_least_cause_and_fix_is_found(causes):
    def outcome(changes):
        return "bad" if any(cause <= changes for cause in causes) else "good"

    found, _ = run(outcome)
    assert set(found.causes) == least(causes)
    assert len(found.causes[0]) == min(map(len, causes))
    assert set(found.fixes) == least(s for s in SUBSETS if outcome(SUBSETS[-1] - s) == "good")


@seeded
@given(st.lists(st.sampled_from(["good", "bad", "neither"]), min_size=62, max_size=62))
def test_whatever_the_outcomes_each_claim_was_run(outcomes):
    table = dict(zip(SUBSETS, ["good", *outcomes, "bad"], strict=True))
    found, tried = run(table.__getitem__)
    ran = {each: table[each] for each in (*tried, SUBSETS[0], SUBSETS[-1])}
    assert {ran[cause] for cause in found.causes} == {"bad"}
    assert {ran[SUBSETS[-1] - fix] for fix in found.fixes} == {"good"}


def test_a_pair_that_fails_only_together_costs_a_launch_for_each_key_and_three_more():
    found, tried = run(lambda changes: "bad" if {"b", "e"} <= changes else "good")
    assert (found.causes, found.fixes) == ([{"b", "e"}], [{"b"}, {"e"}])
    assert len(tried) == len(KEYS) + 3


def test_keys_that_crash_apart_are_taken_back_together():
    def outcome(changes):
        if ("a" in changes) != ("b" in changes):
            return "neither"
        return "bad" if "a" in changes else "good"

    found, _ = run(outcome, "abc")
    assert (found.causes, found.fixes) == ([{"a", "b"}], [{"a", "b"}])


def test_a_limit_ends_a_search_with_very_many_answers():
    found, tried = run(lambda changes: "bad" if len(changes) > 5 else "good", "abcdefghijkl", 72)
    assert not found.complete
    assert len(tried) <= 72 + 12
    assert {len(cause) for cause in found.causes} == {6}
    assert {len(fix) for fix in found.fixes} == {7}
