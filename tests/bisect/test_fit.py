"""The setting at which a bisect measures commits that ran out of memory."""

import pytest

from harness import GiB, load_matrix
from harness.results.failure import Failure, Holders
from harness.search.revisions.fit import guess_fit
from tests.support import write

HELD = Holders(weights_bytes=60 * GiB, kv_cache_bytes=20 * GiB)
FULL = Failure(kind="device_oom", phase="capture", capacity_bytes=100 * GiB, holders=HELD)
NO_CACHE = Failure(kind="kv_cache_too_small", phase="kv_cache")


@pytest.mark.parametrize(
    ("share", "failure", "fitting"),
    [
        (0.82, FULL, 0.72),
        ("null", FULL, 0.7),
        (0.6, NO_CACHE, 0.95),
        (0.97, NO_CACHE, None),
        (0.8, Failure(kind="device_oom", phase="load"), None),
    ],
)
def test_sglangs_share_is_moved_but_never_below_its_weights(tmp_path, share, failure, fitting):
    params = f"{{model: tiny, max_model_len: 1024, gpu_memory_utilization: {share}}}"
    matrix = write(tmp_path / "m.yaml", f"{{workload: {{kind: sglang}}, params: {params}}}")
    [case] = load_matrix(matrix).cases
    assert guess_fit(case, failure) == ({"gpu_memory_utilization": fitting} if fitting else {})
