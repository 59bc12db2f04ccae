"""A case's requests, as `scripts/traffic.py` is told them."""

import math
from typing import Any

from harness.matrix import Case

_DEFAULT_PROMPTS = 4
_AS_GIVEN = (
    "prompt_len",
    "output_len",
    "prompt_logprobs",
    "top_p",
    "temperature",
    "images",
    "image_size",
)


def traffic(case: Case, replicas: int = 1) -> dict[str, Any]:
    """One replica's share. It is rounded up: each needs a prompt, or the others wait for it."""
    params = case.params
    prompts = params.get("num_prompts", max(_DEFAULT_PROMPTS, params.get("concurrency", 0)))
    return {
        "num_prompts": math.ceil(prompts / replicas),
        "concurrency": math.ceil(params.get("concurrency", max(prompts, 1)) / replicas),
        **{name: params.get(name) for name in _AS_GIVEN},
    }
