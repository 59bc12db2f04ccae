import pytest

from harness.compare.baseline import Baseline
from harness.compare.comparison import compare
from harness.compare.update import updated_baseline
from harness.errors import BadInput
from harness.metrics import Metrics
from harness.results.model import (
    Boundary,
    BoundarySearch,
    CaseResult,
    Environment,
    Probe,
    RankResult,
    Run,
    Tolerance,
)
from harness.run.reruns import confirm
from harness.units import GiB, MiB

ENGINE = {
    "weights_bytes": 6 * GiB,
    "activation_peak_bytes": GiB,
    "graph_bytes": GiB // 2,
    "non_torch_bytes": GiB,
    "pinned_host_bytes": 0,
    "min_headroom_bytes": 2 * GiB,
    "peak_allocated_bytes": 19 * GiB,
    "kv_cache_bytes": 12 * GiB,
    "kv_tokens": 12 * 1024,  # A MiB each.
}


def case(id="a", status="pass", environment=None, extra=None, **shifts):
    """Two ranks, of which the second has the shifts."""
    ranks = [
        RankResult(
            rank=number,
            gpu=f"GPU-{number}",
            pid=1,
            process="p",
            capacity_bytes=22 * GiB,
            neighbour_bytes=0,
            metrics=Metrics(**{k: v + number * shifts.get(k, 0) for k, v in ENGINE.items()}),
            phases=[],
            graphs=[],
        )
        for number in (0, 1)
    ]
    where = {"emulated": False, "gpu": "L4", "gpu_bytes": 22 * GiB, "driver": "580", "host": "h"}
    return CaseResult(
        id=id,
        params={},
        status=status,
        emulated=False,
        ranks=ranks,
        environment=Environment(**where | (environment or {})),
        **extra or {},
    )


def run(*cases, searches=()):
    head = {"run_dir": "/r", "name": "m", "harness": "0", "started": "", "box": "2xL4"}
    return Run(**head, emulated=False, cases=list(cases), searches=list(searches))


def against(old, new, **options):
    return compare(Baseline.of(run(old)), run(new), **options)


@pytest.mark.parametrize(
    ("metric", "harm"),
    [
        *((f"{part}_bytes", 64 * MiB) for part in ("weights", "activation_peak", "graph")),
        *((f"{part}_bytes", 64 * MiB) for part in ("non_torch", "pinned_host")),
        ("min_headroom_bytes", -64 * MiB),
        ("kv_tokens", -64),
    ],
)
def test_64_mib_in_any_part_of_any_rank_counts_and_16_does_not(metric, harm):
    [change] = against(case(), case(**{metric: harm})).cases[0].changes
    assert (change.what, change.rank, change.worse) == (metric, 1, True)
    assert against(case(), case(**{metric: -harm})).verdict == "improved"
    assert against(case(), case(**{metric: harm // 4})).verdict == "same"


@pytest.mark.parametrize(("left", "verdict"), [(64 * MiB, "regressed"), (GiB, "same")])
def test_a_leak_at_exit_counts_and_code_that_left_its_function_does_not(left, verdict):
    old, new = case(), case()
    for side, final in ((old, 0), (new, left)):
        side.ranks[0].metrics = Metrics(peak_allocated_bytes=GiB, final_allocated_bytes=final)
    assert against(old, new).verdict == verdict


def test_an_engines_peak_is_not_gated():
    assert against(case(), case(peak_allocated_bytes=GiB)).verdict == "same"


@pytest.mark.parametrize(
    "extra",
    [
        {"tolerances": {"default": Tolerance(absolute=128 * MiB)}},
        {"tolerances": {"weights_bytes": Tolerance(relative=0.02)}},
        {"noise": {"weights_bytes": 60 * MiB}},
    ],
)
def test_tolerances_and_noise_widen_the_gate(extra):
    assert against(case(), case(extra=extra, weights_bytes=100 * MiB)).verdict == "same"
    assert against(case(), case(extra=extra, weights_bytes=200 * MiB)).verdict == "regressed"


def test_a_figure_cut_short_is_never_an_improvement():
    cut = case(status="oom", graph_bytes=-256 * MiB)
    assert [c.what for c in against(case(), cut).cases[0].changes] == ["status"]
    assert against(cut, case()).verdict == "improved"
    assert against(cut, case(status="oom")).verdict == "same"


@pytest.mark.parametrize("other", [{"gpu": "H100"}, {"driver": "535"}, {"emulated": True}])
def test_another_machine_is_inconclusive_unless_forced(other):
    new = case(environment=other, weights_bytes=GiB)
    comparison = against(case(), new)
    assert comparison.exit_code == 4
    assert next(iter(other)) in comparison.reasons[0]
    assert against(case(), new, force=True).exit_code == 1


def test_a_gate_that_compared_nothing_does_not_pass():
    comparison = against(case("a"), case("b"))
    assert (comparison.exit_code, comparison.new_cases, comparison.missing_cases) == (
        4,
        ["b"],
        ["a"],
    )
    blind = case()
    blind.ranks = []
    assert against(case(), blind).exit_code == 4
    uncached = case()
    uncached.ranks[0].metrics = Metrics(non_torch_bytes=GiB)
    uncached.ranks[0].headroom_note = "the caching allocator is off"
    assert against(uncached, uncached).exit_code == 4


def test_a_regression_stands_only_if_a_second_run_shows_it():
    first = against(case(), case(weights_bytes=GiB, non_torch_bytes=GiB))
    confirm(first, against(case(), case(weights_bytes=GiB)))
    assert [change.what for change in first.cases[0].changes] == ["weights_bytes"]
    confirm(first, against(case(), case()))
    assert first.exit_code == 0


def searched(*edges):
    boundaries = [
        Boundary(
            case="a",
            param="n",
            last_pass=ok,
            first_fail=bad,
            headroom_bytes=0,
            kv_tokens=None,
            failure=None,
            emulated=False,
        )
        for ok, bad in edges
    ]
    probes = [Probe(params={"n": n}, status="oom") for edge in edges for n in edge]
    probes = probes or [Probe(params={"n": 1}, status="pass")]
    search = BoundarySearch(
        case="a",
        param="n",
        low=1,
        high=99,
        values=99,
        emulated=False,
        boundaries=boundaries,
        probes=probes,
    )
    return run(case(), searches=[search])


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        ([(50, 51)], [(50, 51)], "same"),
        ([(50, 51)], [(49, 50)], "regressed"),
        ([(50, 51)], [], "improved"),
        ([("1000MiB", "1001MiB")], [("999MiB", "1000MiB")], "regressed"),
        ([], [(98, 99)], "regressed"),
        ([(10, 9), (50, 51)], [(11, 10), (50, 51)], "regressed"),
    ],
)
def test_a_boundary_that_moves_is_noticed(old, new, verdict):
    assert compare(Baseline.of(searched(*old)), searched(*new)).verdict == verdict


def test_an_update_touches_only_the_lines_that_changed(tmp_path):
    file = tmp_path / "baseline.yaml"
    file.write_text(updated_baseline(file, run(case("no"), case("b"), case("c"))).to_yaml())
    before = file.read_text().splitlines()
    later = run(case("no", weights_bytes=MiB), case("b", weights_bytes=GiB))
    after = updated_baseline(file, later).to_yaml().splitlines()
    changed = [new.strip() for old, new in zip(before, after, strict=True) if old != new]
    assert changed == [f"weights_bytes: {7 * GiB}"]
    assert [each.id for each in updated_baseline(file, later, prune=True).cases] == ["b", "no"]


@pytest.mark.parametrize(
    ("text", "message"),
    [("baseline: 9", "Upgrade"), ("a: b", "neither"), ("a: b\n<<<<<<< HEAD\n", "merge")],
)
def test_a_bad_baseline_file_gets_a_message(text, message, tmp_path):
    (tmp_path / "b.yaml").write_text(text)
    with pytest.raises(BadInput, match=message):
        Baseline.load(tmp_path / "b.yaml")
