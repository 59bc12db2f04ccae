"""How far fixes move, on a script whose memory is a formula so that every value can be checked."""

import pytest

from harness import GiB, MiB, Options, load_matrix
from harness.results.folder import RunFolder
from harness.run.runner import Runner
from harness.run.session import open_session
from harness.search.params import bisect_params
from harness.workloads.checkout import Checkout
from harness.workloads.planner import Planner
from tests.support import torch_script, write

pytestmark = pytest.mark.slow

GOOD, BAD = {"cache": 16, "seqs": 2}, {"cache": 20, "seqs": 12}
MATRIX = """
    workload: {kind: command, run: ["{python}", job.py, "{cache}", "{seqs}", "{spare}"]}
    params: {cache: 16, seqs: 2, spare: 2}
"""


@pytest.fixture(scope="module")
def bisect(tmp_path_factory):
    """The searches share a run folder, and so their launches."""
    folder = tmp_path_factory.mktemp("params")
    sizes = "zip(sys.argv[1:], (1024, 256, 2))"
    torch_script(folder / "job.py", f"held = [mib(int(n) * unit) for n, unit in {sizes}]")
    with open_session(Options("2xL4")) as session:
        run = RunFolder.create(folder / "run", "m", session.box, emulated=True)
        runner = Runner(session.local, run, Planner(Checkout.around(folder)))

        def search(good, bad, rules="", **options):
            [case] = load_matrix(write(folder / "m.yaml", f"{MATRIX}    {rules}")).cases
            found = bisect_params(runner, case, good, bad, **options)
            assert found.model_dump() in [each.model_dump() for each in run.finish([]).searches]
            return found

        yield search


@pytest.mark.parametrize("margin", [0, 600 * MiB])
@pytest.mark.sampled(1)
def test_each_fix_moves_just_far_enough(bisect, margin):
    found = bisect(GOOD, BAD, margin=margin)
    room = found.probes[0].metrics.min_headroom_bytes - margin + 16 * GiB + 2 * 256 * MiB
    cache, seqs = (room - 12 * 256 * MiB) // GiB, (room - 20 * GiB) // (256 * MiB)
    assert found.causes == list(GOOD)
    assert found.fixes == [{"cache": cache}, {"seqs": seqs}]
    assert len(found.probes) <= 10


def test_a_wide_margin_needs_both_changes(bisect):
    [fix] = bisect(GOOD, BAD, margin="4 GiB").fixes
    assert fix == {"cache": 17, "seqs": 3}


def test_a_regression_is_traced_to_the_key_that_the_gate_would_see(bisect):
    good, bad = {"seqs": 2, "spare": 2}, {"seqs": 5, "spare": 10}
    found = bisect(good, bad, metric="peak_allocated_bytes")
    assert (found.causes, found.fixes) == (["seqs"], [{"seqs": 2}])
    assert bisect(good, bad, metric="min_headroom_bytes").causes == ["seqs"]
    budget = "budgets: {peak_allocated_bytes: {max: 17.1 GiB}}"
    assert bisect(good, bad, budget, metric="peak_allocated_bytes").fixes == [{"seqs": 4}]


def test_a_change_within_the_tolerance_is_none_until_that_is_lowered(bisect):
    sides, metric = ({"spare": 2}, {"spare": 10}), "peak_allocated_bytes"
    assert "lower the matrix's `tolerances`" in bisect(*sides, metric=metric).inconclusive
    assert bisect(*sides, "tolerances: {default: {absolute: 8 MiB}}", metric=metric).causes == [
        "spare"
    ]


@pytest.mark.parametrize(
    ("good", "bad", "options", "reason"),
    [
        (BAD, GOOD, {}, "swapped"),
        (GOOD, BAD | {"cache": 16}, {}, "passes too"),
        (GOOD, BAD, {"margin": "9 GiB"}, "less than the margin"),
        (BAD | {"cache": 16}, GOOD, {"metric": "peak_allocated_bytes"}, "no worse"),
        (GOOD, BAD | {"cache": 16}, {"metric": "kv_tokens"}, "not measured"),
    ],
)
def test_ends_that_are_not_good_and_bad_cost_two_launches(bisect, good, bad, options, reason):
    found = bisect(good, bad, **options)
    assert reason in found.inconclusive
    assert (len(found.probes), found.causes, found.fixes) == (2, [], [])
