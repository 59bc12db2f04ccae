from itertools import product
from typing import get_args

import pytest

from harness.diagnosis.advice import advise
from harness.results.failure import Failure, Holders, Phase
from harness.status import FailureKind
from harness.units import GiB, MiB

EVERYONE = Holders(**dict.fromkeys(Holders.model_fields, 3 * GiB))


def oom(**fields):
    sizes = {"requested_bytes": GiB, "free_bytes": 100 * MiB, "capacity_bytes": 24 * GiB}
    return Failure(**{"kind": "device_oom"} | sizes | fields)


def test_every_memory_failure_gets_one_to_three_sentences():
    for kind, phase, holders in product(get_args(FailureKind), get_args(Phase), (None, EVERYONE)):
        advice = advise(oom(kind=kind, phase=phase, holders=holders))
        assert len(advice) in ((0,) if kind == "not_memory" else (1, 2, 3))
        if kind in ("pinned_host_oom", "host_oom", "shm_exhausted"):
            assert "utilization" not in " ".join(advice)


@pytest.mark.parametrize(
    ("failure", "cure"),
    [
        (oom(phase="load"), "raise tp"),
        (oom(phase="capture"), "max_cuda_graph_size"),
        (oom(phase="warmup"), "lower max_num_seqs"),
        (oom(phase="serve"), "max_num_batched_tokens"),
        (oom(holders=Holders(neighbour_bytes=10 * GiB)), "Other processes hold 10.00 GiB"),
        (oom(holders=Holders(fragmentation_bytes=4 * GiB)), "expandable_segments"),
        (oom(requested_bytes=100 * GiB), "larger than the whole GPU"),
        (oom(kind="kv_cache_too_small"), "raise gpu_memory_utilization"),
    ],
)
def test_the_likeliest_cure_comes_first(failure, cure):
    assert cure in advise(failure)[0]


def test_holders_too_small_to_matter_are_not_blamed():
    holders = Holders(neighbour_bytes=300 * MiB, fragmentation_bytes=200 * MiB)
    assert advise(oom(holders=holders)) == advise(oom())


def test_the_share_that_would_fit_beside_a_neighbour():
    assert "0.45 or less" in advise(oom(kind="startup_free_memory", free_bytes=11 * GiB))[1]
