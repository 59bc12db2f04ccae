"""Figures that an engine reports are held against the memory that it really took."""

import pytest

from harness.units import MiB

pytestmark = pytest.mark.slow

#: One engine for each set of figures, each with 1,000 MiB of weights and a cache of 2,000.
ENGINES = """
import vram_probe
def engine(**figures):
    with vram_probe.phase("load"):
        weights = mib(1000)
    with vram_probe.phase("kv_cache"):
        cache = mib(2000)
    right = dict(weights_bytes=1000 * MiB, kv_cache_bytes=2000 * MiB, kv_tokens=500)
    vram_probe.report(**right | figures)
    with vram_probe.phase("serve"):
        mib(1)
    del weights, cache
    torch.cuda.empty_cache()
"""


def test_impossible_figures_are_dropped_and_doubtful_ones_noted(record):
    wrong = [
        "",
        "kv_cache_bytes=1 << 42",
        "kv_cache_bytes=6000 * MiB",
        "kv_tokens=-1",
        "kv_cache_bytes=1000 * MiB",
        "weights_bytes=0.98",
        "weights_bytes=2900 * MiB",
    ]
    case = record(ENGINES + "".join(f"engine({figures})\n" for figures in wrong))
    caches = [rank["metrics"]["kv_cache_bytes"] for rank in case["ranks"]]
    assert [size and size // MiB for size in caches] == [2000, None, None, 2000, 1000, 2000, 2000]
    assert [rank["metrics"]["kv_tokens"] for rank in case["ranks"]].index(None) == 3
    expected = [
        "kv_cache_bytes is left out: the reported 4096.00 GiB exceeds the card's",
        "kv_cache_bytes is left out: the reported 5.86 GiB exceeds the 3.",
        "kv_tokens is left out: the reported -1 is negative",
        "kv_cache_bytes is reported as 1000 MiB, but the kv_cache phase added 1.95 GiB",
        "weights_bytes is reported as 0 B, but the load phase added 1000 MiB",
        "weights_bytes is reported as 2.83 GiB, but the load phase added at most",
        "weights_bytes (2.83 GiB) and kv_cache_bytes (1.95 GiB) add up to 4.79 GiB",
    ]
    for note, part in zip(case["notes"], expected, strict=True):
        assert part in note


def test_a_cache_that_was_announced_and_did_not_fit_is_no_doubt(record):
    body = """
        import vram_probe
        with vram_probe.phase("load"):
            weights = mib(1000)
        with vram_probe.phase("kv_cache"):
            size = torch.cuda.mem_get_info()[0] + 500 * MiB
            vram_probe.report(weights_bytes=1000 * MiB, kv_cache_bytes=size)
            mib(size / MiB)
    """
    case = record(body, code=1)
    assert (case["status"], case["notes"]) == ("oom", [])
    assert case["metrics"]["kv_cache_bytes"] > 0
