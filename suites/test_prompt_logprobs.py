"""Profiling leaves prompt logprobs out, so a request kills a running engine (vllm#5907)."""

import pytest

MATRIX = "../matrices/incidents/prompt-logprobs.yaml"


@pytest.fixture(params=["reference", pytest.param("vllm", marks=pytest.mark.vllm)])
def long_prompt(request, vram, engine, like_an_l4):
    if request.param == "reference":
        return engine.with_params({"num_prompts": 1, "prompt_len": 8000})
    return vram.case(MATRIX, k="not prompt_logprobs", gpu_memory_utilization=like_an_l4)


def test_logprobs_overflow_until_the_prefill_is_chunked(vram, long_prompt):
    vram.check(long_prompt)

    failure = vram.run(long_prompt, prompt_logprobs=1).failure
    assert (failure.kind, failure.phase) == ("device_oom", "serve")
    assert "max_num_batched_tokens" in " ".join(failure.advice)

    vram.check(long_prompt, prompt_logprobs=1, max_num_batched_tokens=512)
