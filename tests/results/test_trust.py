import pytest

from harness.measure.marginal import mark_marginal
from harness.metrics import Metrics
from harness.results.failure import Failure
from harness.results.model import CaseResult, GraphRow, RankResult
from harness.units import GiB, MiB


def result(headroom=0, failure=None, sizes=()):
    rows = [
        GraphRow(
            size=size, mode="full", phase="capture", count=1, pool_bytes=0, driver_bytes=40 * MiB
        )
        for size in sizes
    ]
    rank = RankResult(
        rank=0,
        gpu="GPU-a",
        pid=1,
        process="rank0",
        capacity_bytes=22 * GiB,
        neighbour_bytes=0,
        metrics=Metrics(min_headroom_bytes=headroom, non_torch_bytes=1000 * MiB),
        phases=[],
        graphs=rows,
    )
    status = "oom" if failure else "pass"
    return CaseResult(
        id="a", params={}, status=status, emulated=True, failure=failure, ranks=[rank]
    )


def oom(phase, requested):
    return Failure(
        kind="device_oom", phase=phase, rank=0, requested_bytes=requested, free_bytes=MiB
    )


@pytest.mark.parametrize(
    ("case", "checked", "marginal"),
    [
        (result(100 * MiB), True, True),
        (result(400 * MiB), True, False),
        (result(400 * MiB), False, True),
        (result(failure=oom("warmup", 50 * MiB)), True, True),
        (result(failure=oom("serve", 4 * GiB)), True, False),
        (result(failure=oom("load", 50 * MiB)), True, False),
        (result(failure=oom("capture", 2 * MiB), sizes=[512, 504, 496]), True, False),
        (result(failure=oom("capture", 2 * MiB), sizes=[8, 4, 2]), True, True),
    ],
)
def test_a_verdict_within_the_error_of_the_edge_is_marginal(case, checked, marginal):
    mark_marginal(case, checked, 0.1 if checked else 0.5)
    assert (case.marginal, case.profile_checked) == (marginal, checked)
    assert any("Marginal" in note for note in case.notes) == marginal
