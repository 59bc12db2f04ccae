"""The growth of SGLang's prefix tree, as recorded on 0.5.22, is no leak."""

import pytest

from harness.measure.leaks import leak_in

GROWTH = 19456


def events(file):
    for number in range(1, 7):
        size = number * GROWTH
        held = {"bytes": size, "blocks": 4 * number}
        yield {"event": "round", "number": number, "held": {"A": held}, "open": 0, "in_pinned": 0}
        rows = [[file, 743, "insert", "insert()", GROWTH, 4, None]] * (number > 1)
        yield {"event": "census", "gpu": "A", "round": number, "rows": rows, "garbage": []}


@pytest.mark.parametrize(
    ("file", "leaked"),
    [
        ("sglang/srt/mem_cache/rust_tree_core/adapter.py", 0),
        ("python/sglang/srt/mem_cache/radix_cache.py", 0),
        ("sglang/srt/mem_cache/memory_pool.py", GROWTH),
    ],
)
def test_only_the_tree_may_grow(file, leaked):
    assert leak_in(list(events(file)), "A", None).tensor_bytes == leaked
