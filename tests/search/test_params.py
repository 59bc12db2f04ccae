"""How far fixes move, on an engine whose memory is a formula so that every value can be checked."""

from types import SimpleNamespace

import pytest

from harness.matrix import load_matrix
from harness.metrics import Metrics
from harness.results.failure import Failure
from harness.results.folder import RunFolder
from harness.results.model import CaseResult, PhaseRow, RankResult
from harness.run.runner import Runner
from harness.search.params import bisect_params
from harness.units import GiB, MiB
from harness.workloads.checkout import Checkout
from harness.workloads.planner import Planner
from tests.support import write

CARD = 20 * GiB
GOOD = {"gpu_memory_utilization": 0.8, "max_num_seqs": 64}


def headroom(gpu_memory_utilization=0.9, max_num_seqs=256, **others):
    return CARD - int(CARD * gpu_memory_utilization) - max_num_seqs * 10 * MiB


class Modelled(Runner):
    def _launch(self, case, folder, queued):
        room = headroom(**case.params)
        result = CaseResult(id=case.id, params=case.params, status="pass", emulated=True)
        if room < 0:
            result.status, result.failure = "oom", Failure(kind="device_oom", phase="warmup")
            return result
        graphs = case.params.get("max_num_seqs", 256) * MiB + case.params.get("prompt_len", 0)
        result.metrics = Metrics(min_headroom_bytes=room, graph_bytes=graphs)
        phases = [PhaseRow.model_construct(phase="warmup", min_headroom_bytes=room)]
        result.ranks = [
            RankResult.model_construct(rank=0, metrics=result.metrics, phases=phases, graphs=[])
        ]
        return result


@pytest.fixture
def bisect(tmp_path):
    def search(good, bad, rules="", **options):
        text = "workload: {kind: reference}\nparams: {model: tiny}\n" + rules
        [case] = load_matrix(write(tmp_path / "m.yaml", text)).cases
        box = SimpleNamespace(emulated=True, gpus=[SimpleNamespace(total=CARD)])
        folder = RunFolder.create(tmp_path / "run", "m", "1xL4", emulated=True)
        runner = Modelled(
            SimpleNamespace(machines=[box]), folder, Planner(Checkout.around(tmp_path))
        )
        found = bisect_params(runner, case, good, bad, **options)
        assert folder.finish([]).searches == [found]
        return found

    return search


@pytest.mark.parametrize("margin", [0, 300 * MiB, GiB])
def test_each_fix_moves_just_far_enough_from_the_defaults(bisect, margin):
    found = bisect(GOOD, {}, margin=margin)
    share = max(n / 100 for n in range(80, 91) if headroom(n / 100) >= margin)
    seqs = max(n for n in range(64, 257) if headroom(max_num_seqs=n) >= margin)
    assert found.causes == list(GOOD)
    assert found.fixes == [{"gpu_memory_utilization": share}, {"max_num_seqs": seqs}]
    assert found.launches <= 10


def test_a_wide_margin_needs_both_changes(bisect):
    [fix] = bisect(GOOD, {}, margin="2 GiB").fixes
    assert headroom(**fix) >= 2 * GiB > headroom(**fix | {"max_num_seqs": fix["max_num_seqs"] + 1})


def test_a_regression_is_traced_to_the_key_that_matters(bisect):
    good, bad = {"max_num_seqs": 8, "prompt_len": 1}, {"max_num_seqs": 128, "prompt_len": 99}
    found = bisect(good, bad, metric="graph_bytes")
    assert (found.causes, found.fixes) == (["max_num_seqs"], [{"max_num_seqs": 8}])
    found = bisect(good, bad, "budgets: {graph_bytes: {max: 100 MiB}}", metric="graph_bytes")
    assert found.fixes == [{"max_num_seqs": 99}]
    assert bisect(good, bad, metric="min_headroom_bytes").causes == ["max_num_seqs"]


@pytest.mark.parametrize(
    ("good", "bad", "options", "reason"),
    [
        ({}, GOOD, {}, "swapped"),
        (GOOD, {"max_num_seqs": 65}, {}, "passes too"),
        (GOOD, {}, {"margin": "9 GiB"}, "less than the margin"),
        (GOOD, {"max_num_seqs": 8}, {"metric": "graph_bytes"}, "no worse"),
        (GOOD, {"max_num_seqs": 8}, {"metric": "kv_tokens"}, "not measured"),
    ],
)
def test_ends_that_are_not_good_and_bad_cost_two_launches(bisect, good, bad, options, reason):
    found = bisect(good, bad, **options)
    assert reason in found.inconclusive
    assert (found.launches, found.causes, found.fixes) == (2, [], [])
