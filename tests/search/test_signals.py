"""Steering by results shaped like those of a plain script, whose graphs name no sizes."""

from statistics import median

import pytest

from harness.matrix import load_matrix
from harness.metrics import Metrics
from harness.results.failure import Failure
from harness.results.model import CaseResult, GraphRow, PhaseRow, RankResult
from harness.search.algorithms.boundary import find_edges
from harness.search.boundary import Question
from harness.search.signals import Signals, aim_for
from harness.units import MiB
from tests.support import write

MATRIX = """
    workload: {kind: command, run: [job, "{cuda_graph_sizes}"]}
    params: {cuda_graph_sizes: "1,2,4,8,16,...,512"}
"""
SET_UP = 34 * MiB


def result(costs, room):
    rows, failure = [], None
    for position, cost in enumerate(costs):
        cost += SET_UP * (position == 0)
        if cost > room:
            failure = Failure(
                kind="device_oom", phase="capture", requested_bytes=cost, free_bytes=room
            )
            cost = 0
        room -= cost
        rows.append(
            GraphRow(
                size=None, mode=None, phase="unknown", count=1, pool_bytes=cost, driver_bytes=0
            )
        )
        if failure:
            break
    phases = [PhaseRow.model_construct(phase="unknown", min_headroom_bytes=room)]
    metrics = Metrics(min_headroom_bytes=room)
    rank = RankResult.model_construct(rank=0, metrics=metrics, phases=phases, graphs=rows)
    status = "oom" if failure else "pass"
    return CaseResult.model_construct(status=status, failure=failure, metrics=metrics, ranks=[rank])


@pytest.mark.parametrize("largest_first", [True, False])
@pytest.mark.parametrize("pieces", [1, 3])
@pytest.mark.parametrize(("fixed", "per_token"), [(20, 0.2), (40, 0), (2, 1)])
def test_graph_costs_lead_to_the_largest_size(tmp_path, largest_first, pieces, fixed, per_token):
    [case] = load_matrix(write(tmp_path / "m.yaml", MATRIX)).cases
    axis = Question.of(case, "max_cuda_graph_size", 1, 512).axis
    cases = [case.with_params({axis.param: axis.value(index)}) for index in range(axis.count)]

    def costs(index):
        sizes = sorted(cases[index].graph_sizes * pieces, reverse=largest_first)
        return [-int(-(fixed + per_token * size) // 2) * 2 * MiB for size in sizes]

    def launches(edge):
        room, signals, asked = SET_UP + sum(costs(edge)) + MiB, Signals(), []

        def evaluate(points):
            asked.extend(points)
            return signals.read([(cases[point], result(costs(point), room)) for point in points])

        aim = aim_for(case, axis, 0)
        [found] = find_edges(evaluate, axis.count, aim, opening=aim.opening)
        assert found.last_pass == edge
        return len(asked)

    assert median(map(launches, range(1, 66, 6))) <= 4


@pytest.mark.parametrize("budget", [3000, 4500, 6000])
def test_a_budget_below_zero_says_how_far_a_batch_overshot(tmp_path, budget):
    text = "{workload: {kind: vllm}, params: {model: qwen2.5-7b, max_model_len: 8192}}"
    [case] = load_matrix(write(tmp_path / "m.yaml", text)).cases
    axis = Question.of(case, "max_num_batched_tokens", 256, 128128, 128).axis
    signals, asked = Signals(), []

    def cache(index):
        """The sampler sets the peak until the batch outgrows it."""
        return int((budget - max(570, axis.value(index) / 8)) * MiB)

    def start(index):
        rank = RankResult.model_construct(
            rank=0, metrics=Metrics(), phases=[], graphs=[], engine_figures={}
        )
        rank.engine_figures["vllm_kv_budget_bytes"] = cache(index)
        status, failure, metrics = "oom", Failure(kind="kv_cache_too_small", phase="kv_cache"), {}
        if cache(index) >= 512 * MiB:
            status, failure = "pass", None
            metrics = {"kv_cache_bytes": cache(index), "kv_tokens": cache(index) // 65536}
        return CaseResult.model_construct(
            status=status, failure=failure, metrics=Metrics(**metrics), ranks=[rank]
        )

    def evaluate(points):
        asked.extend(points)
        return signals.read([(case, start(point)) for point in points])

    [found] = find_edges(evaluate, axis.count, aim_for(case, axis, 0), opening=0)
    assert cache(found.last_pass) >= 512 * MiB > cache(found.first_fail)
    assert len(asked) <= 5


def started(headroom, cache, figures):
    """A vLLM start that passed, with 64 KiB for a token."""
    metrics = Metrics(min_headroom_bytes=headroom, kv_cache_bytes=cache, kv_tokens=cache // 65536)
    phases = [PhaseRow.model_construct(phase="warmup", min_headroom_bytes=headroom)]
    rank = RankResult.model_construct(
        rank=0, metrics=metrics, phases=phases, graphs=[], engine_figures=figures
    )
    return CaseResult.model_construct(status="pass", failure=None, metrics=metrics, ranks=[rank])


@pytest.mark.parametrize(
    ("param", "ends", "figures", "last_pass"),
    [
        ("max_model_len", (100, 100_000, 100), {}, 16_300),
        ("engine_args.num_gpu_blocks_override", (1024, 9000, 8), {"kv_blocks": 1024}, 4024),
        (
            "cotenant",
            ("10MiB", "9000MiB", "10MiB"),
            {"vllm_free_at_startup_bytes": 20_000 * MiB, "vllm_requested_bytes": 19_495 * MiB},
            510 * MiB,
        ),
    ],
)
def test_the_parts_of_one_start_place_an_edge(tmp_path, param, ends, figures, last_pass):
    text = "{workload: {kind: vllm}, params: {model: qwen2.5-7b}}"
    [case] = load_matrix(write(tmp_path / "m.yaml", text)).cases
    axis = Question.of(case, param, *ends).axis
    run = case.with_params({param: axis.value(0)}), started(3001 * MiB, 1024 * MiB, figures)
    [reading] = Signals(param=param).read([run])
    assert axis.position(aim_for(case, axis, 0)({0: reading}, 0, axis.count - 1)) == last_pass
