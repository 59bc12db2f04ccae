"""The sizes of a scheduler's models and caches. A draft model has a runner of its own."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from .. import report
from ..recorder import guarded
from ..sizes import GiB

#: Each model's runner and the bytes of its tensors, the target's first.
_runners: list[tuple[Any, int]] = []


def load_model(call: Callable[..., Any], runner: Any, *args: Any, **kwargs: Any) -> Any:
    """Stands in for `ModelRunner.load_model`."""
    allocated = sys.modules["torch"].cuda.memory_allocated
    before = allocated()
    result = call(runner, *args, **kwargs)
    _runners.append((runner, allocated() - before))
    _report_weights()
    return result


def has_model() -> bool:
    return bool(_runners)


@guarded
def _report_weights() -> None:
    report(weights_bytes=sum(size for _, size in _runners))
    report(max_model_len=_runners[0][0].model_config.context_len)
    report(sglang_weights_bytes=sum(runner.weight_load_mem_usage for runner, _ in _runners) * GiB)


@guarded
def report_cache(sized: bool) -> None:
    """A cache that is mapped after capture is only an address range until it is `sized`."""
    if not _runners:
        return
    target = _runners[0][0]
    pools = _each("token_to_kv_pool")
    mapped = [pool for pool in pools if getattr(pool, "post_capture_active", False)]
    if mapped and not sized:
        return
    report(kv_tokens=target.max_total_num_tokens)
    report(sglang_max_running_requests=getattr(target, "max_running_requests", None))
    outside = sum(pool.post_capture_backed_bytes for pool in mapped)
    # Recurrent layers keep their states with the requests.
    states = [getattr(table, "mamba_pool", None) for table in _each("req_to_token_pool")]
    tensors = sum(_pool_bytes(pool) for pool in (*pools, *states) if pool and pool not in mapped)
    if not mapped:  # One buffer may back all the pools, which then have no sizes of their own.
        tensors = sum(pool.total_bytes for pool in _each("_unified_memory_pool")) or tensors
    report(kv_cache_bytes=tensors + outside)
    if mapped:
        report(kv_cache_mapped_bytes=outside)


def _each(name: str) -> list[Any]:
    """The runners' values of an attribute. One that they share counts once."""
    values = (getattr(runner, name, None) for runner, _ in _runners)
    return list({id(value): value for value in values if value is not None}.values())


def _pool_bytes(pool: Any) -> int:
    size = pool.get_kv_size_bytes()
    return int(sum(size) if isinstance(size, tuple) else size)


@guarded
def report_graphs(scheduler: Any) -> None:
    """What SGLang's log gives as each capture's `mem usage`."""
    workers = (scheduler.tp_worker, scheduler.draft_worker)
    sizes: dict[str, float] = {}
    for usage in (getattr(worker, "graph_memory_usage", {}) for worker in workers):
        for mode, size in usage.items():
            sizes[mode] = sizes.get(mode, 0) + size * GiB
    if any(sizes.values()):
        modes = {f"sglang_{mode}_graph_bytes": size for mode, size in sizes.items() if size}
        report(sglang_graph_bytes=sum(sizes.values()), **modes)


@guarded
def report_start(scheduler: Any) -> None:
    report_cache(sized=True)
    if (free := getattr(scheduler, "startup_available_gpu_memory_gb", None)) is not None:
        report(sglang_free_when_ready_bytes=free * GiB)
