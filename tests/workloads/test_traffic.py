"""The prompts that stand in for the profile run which SGLang lacks."""

import pytest

from harness.injected.scripts.traffic import Traffic


@pytest.mark.parametrize(
    ("given", "chunk", "room", "lengths"),
    [
        ({}, 2048, 30000, [2048, 128, 128, 128]),
        ({}, 2048, 1000, [896, 896, 256, 128]),
        ({}, -1, 1000, [896, 128, 128, 128]),
        ({}, 64, 1000, [128] * 4),
        ({"output_len": 800}, 2048, 1000, [128] * 4),
        ({"prompt_len": 50}, 2048, 30000, [50] * 4),
    ],
    ids=["one", "several", "unchunked", "small chunk", "long output", "the user's length"],
)
def test_prompts_fill_a_prefill_chunk_as_far_as_there_is_room(given, chunk, room, lengths):
    traffic = Traffic(num_prompts=4, concurrency=4, **given)
    traffic.fill_chunk({"chunked_prefill_size": chunk, "max_req_input_len": room})
    assert list(map(len, traffic.prompts(traffic.lengths(room)[0]))) == lengths


@pytest.mark.parametrize("name", ["dp_size", "attn_dp_size"])
def test_each_replica_gets_a_full_chunk(name):
    traffic = Traffic(num_prompts=6, concurrency=6)
    traffic.fill_chunk({"chunked_prefill_size": 2048, "max_req_input_len": 2000, name: 2})
    lengths = list(map(len, traffic.prompts(128)))
    assert sum(lengths[0:4:2]) == sum(lengths[1:4:2]) == 2048
    assert lengths[4:] == [128, 128]
