"""Guesses a setting at which a case that ran out of memory fits."""

import re
from typing import Any

from harness.errors import BadInput
from harness.matrix import Case
from harness.results.failure import Failure, Holders

#: The names of a script's own parameters that are likely to scale its memory.
_LOAD = re.compile(r"batch|seq|tokens|prompts|(^|_)(len|length|bs|mi?b|gi?b)($|_)", re.I)


def guess_fit(case: Case, failure: Failure | None) -> dict[str, Any]:
    """Empty where the case offers nothing to lower."""
    params = case.params
    setting: dict[str, Any]
    if params.get("cotenant"):
        setting = {"cotenant": None}
    elif case.workload.kind == "command":
        setting = {
            name: max(value // 4, 1)
            for name, value in params.items()
            if type(value) is int and value > 1 and case.receives(name) and _LOAD.search(name)
        }
    elif case.workload.kind == "sglang":
        setting = _static_share(params.get("gpu_memory_utilization"), failure) if failure else {}
    elif failure and (failure.kind == "kv_cache_too_small" or failure.phase == "profile"):
        names = ("max_model_len", "max_num_batched_tokens", "max_num_seqs")
        setting = {n: max(params[n] // 4, 1) for n in names if isinstance(params.get(n), int)}
    elif failure and failure.phase != "load" and failure.kind != "pinned_host_oom":
        utilization = params.get("gpu_memory_utilization", 0.9)
        setting = {"gpu_memory_utilization": round(utilization * 0.8, 2)}
    else:
        setting = {}
    try:
        case.with_params(setting)
    except BadInput:
        return {}
    return setting


def _static_share(share: float | None, failure: Failure) -> dict[str, Any]:
    """SGLang's share holds only the weights and the cache, and its default depends on the card."""
    if failure.kind == "kv_cache_too_small":
        return {"gpu_memory_utilization": 0.95} if (share or 0) < 0.95 else {}
    held, capacity = failure.holders or Holders(), failure.capacity_bytes
    if not (held.kv_cache_bytes and capacity):
        return {}
    # Half of the cache goes, and the rest keeps the engine able to serve.
    share = share or ((held.weights_bytes or 0) + held.kv_cache_bytes) / capacity
    return {"gpu_memory_utilization": round(share - held.kv_cache_bytes / 2 / capacity, 3)}
