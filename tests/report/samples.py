"""Runs built from the models, so that no report test launches anything."""

from itertools import product

from harness.compare.baseline import Baseline
from harness.compare.comparison import compare
from harness.metrics import Metrics
from harness.results.culprits import Creep, Culprit, HiddenStep, Revision
from harness.results.failure import Failure, Holders
from harness.results.model import (
    Boundary,
    BoundarySearch,
    CaseResult,
    Environment,
    Finding,
    GraphRow,
    ParamsBisect,
    PhaseRow,
    Probe,
    RankResult,
    RevisionBisect,
    Run,
)
from harness.units import GiB, MiB

CARD = 22 * GiB
#: Markup of every kind that a report writes, and characters that some of them cannot hold.
MARKUP = "</script></template><b id=x>&amp; \"q\" 'r' `t` ``` | *s* [a](b) @c :d: $e$ ]]> <!-- é"
AWKWARD = f"{MARKUP}\n# f \x1b[31m \x00 \udc80"


def rank(number, graphs=300 * MiB):
    headroom = 2 * GiB - graphs
    sizes = {512: graphs - 40 * MiB, 256: 0, 8: 0, 1: 0}
    return RankResult(
        rank=number,
        gpu=f"GPU-{number}",
        pid=100 + number,
        process=f"rank{number}",
        capacity_bytes=CARD,
        neighbour_bytes=0,
        metrics=Metrics(
            weights_bytes=6 * GiB,
            kv_cache_bytes=12 * GiB,
            kv_tokens=200_000,
            activation_peak_bytes=GiB,
            graph_bytes=graphs,
            non_torch_bytes=440 * MiB,
            min_headroom_bytes=headroom,
        ),
        phases=[
            PhaseRow(
                phase=phase,
                start_seconds=3 * place,
                seconds=3,
                allocated_bytes=held,
                reserved_bytes=held + 64 * MiB,
                non_torch_bytes=440 * MiB,
                peak_allocated_bytes=held,
                min_headroom_bytes=left,
            )
            for place, (phase, held, left) in enumerate(
                [("load", 6 * GiB, 15 * GiB), ("capture", 18 * GiB, headroom)]
            )
        ],
        graphs=[
            GraphRow(
                size=size,
                mode="full",
                phase="capture",
                count=1,
                pool_bytes=pool,
                driver_bytes=10 * MiB,
            )
            for size, pool in sizes.items()
        ],
    )


def oom(message="CUDA out of memory."):
    return Failure(
        kind="device_oom",
        phase="capture",
        rank=0,
        requested_bytes=GiB,
        graph_size=8,
        message=message,
        holders=Holders(weights_bytes=6 * GiB, kv_cache_bytes=15 * GiB, non_torch_bytes=GiB // 2),
    )


def case(params, status="pass", graphs=300 * MiB, emulated=True, **more):
    ranks = [] if status == "skipped" else [rank(0, graphs), rank(1, graphs)]
    unexpected = status not in (more.get("expected", "pass"), "skipped")
    place = Environment(emulated=emulated, gpu="L4", gpu_bytes=CARD, driver="580", host="box")
    fields = {
        "id": ",".join(f"{name}={value}" for name, value in params.items()),
        "failure": oom() if status == "oom" else None,
        "findings": [Finding(kind="status", message=f"expected pass, got {status}")] * unexpected,
        "environment": place if ranks else None,
        "lower_bound": status != "pass",
        "metrics": Metrics.worst([each.metrics for each in ranks]),
        "ranks": ranks,
    }
    return CaseResult(params=params, status=status, emulated=emulated, **fields | more)


def run(cases=(), searches=(), emulated=True, name="sample"):
    return Run(
        run_dir="runs/sample",
        name=name,
        harness="1.0",
        started="2026-01-02T03:04:05+00:00",
        emulated=emulated,
        box="4xL4",
        cases=list(cases),
        searches=list(searches),
    )


def crossed(**axes):
    return [case(dict(zip(axes, values, strict=True))) for values in product(*axes.values())]


def gated():
    """A run with one of each outcome, and the baseline that it was held against."""
    before = crossed(dp=[1, 2, 4], tp=[1, 2])
    after = [
        before[0],
        case(before[1].params, graphs=400 * MiB),
        case(before[2].params, graphs=900 * MiB),
        case(before[3].params, graphs=100 * MiB),
        case(before[4].params, "oom", marginal=True),
        case(before[5].params, "oom"),
    ]
    new, baseline = run(after), Baseline.of(run(before))
    new.comparison = compare(baseline, new)
    return new, baseline


def probe(params, fits=True, **metrics):
    failure = None if fits else oom()
    status = "pass" if fits else "oom"
    return Probe(params=params, status=status, failure=failure, metrics=Metrics(**metrics))


def boundary(param="batch"):
    probes = [
        probe({param: n}, n <= 40, min_headroom_bytes=(41 - n) * MiB) for n in (1, 64, 40, 41)
    ]
    edge = Boundary(
        case="default",
        param=param,
        last_pass=40,
        first_fail=41,
        headroom_bytes=MiB,
        kv_tokens=None,
        failure=oom(),
        emulated=True,
    )
    ends = {"param": param, "low": 1, "high": 64, "values": 64}
    return BoundarySearch(case="default", emulated=True, probes=probes, boundaries=[edge], **ends)


def params(value="wide"):
    good, bad = {"shape": "narrow"}, {"shape": value}
    found = {"causes": ["shape"], "fixes": [good], "probes": [probe(good), probe(bad, False)]}
    return ParamsBisect(case="default", emulated=True, good=good, bad=bad, **found)


def commits(subject="Capture more sizes"):
    """Graphs grow at commit 9 of 17, and the last runs out of memory."""
    known = {
        place: Revision(revision=f"{place:02x}" * 20, subject=subject, position=place)
        for place in (0, 16, 8, 12, 10, 9)
    }
    probes = [
        probe({"revision": each.revision}, place < 16, graph_bytes=(300 + 200 * (place > 8)) * MiB)
        for place, each in known.items()
    ]
    step = {"previous": known[8].revision, "before": 300 * MiB, "after": 500 * MiB, "worse": True}
    lost = {"previous": known[12].revision, "before": None, "after": None, "worse": True}
    return RevisionBisect(
        kind="commits",
        case="default",
        emulated=True,
        subject="engine",
        good=known[0].revision,
        bad=known[16].revision,
        count=17,
        by_status=False,
        metric="graph_bytes",
        launches=6,
        probes=probes,
        revisions=list(known.values()),
        culprits=[Culprit(**dict(known[9]) | {"author": "A. Dev"}, **step, delta=200 * MiB)],
        creep=[Creep(**step, delta=200 * MiB, last=known[12].revision, count=4)],
        hidden=[HiddenStep(**lost, delta=None, changes_status=True, candidates=[known[16]])],
    )


def awkward(text=AWKWARD):
    """A run with `text` wherever a user or a workload has a say."""
    failing = case({"prompt": text, "n": 1}, "oom", failure=oom(text), notes=[text], group=text)
    failing.ranks[0].phases[0].phase = failing.ranks[0].graphs[0].mode = text
    passing = case({"prompt": "plain", "n": 2}, group=text)
    return run([failing, passing], [commits(text), boundary(text), params(text)], name=text)
