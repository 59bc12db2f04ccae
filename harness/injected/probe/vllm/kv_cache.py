"""The size of a worker's KV cache, from the tensors that it holds: their layouts change often."""

from __future__ import annotations

import copy
import importlib
import math
import sys
from collections import ChainMap
from collections.abc import Iterator
from typing import Any

from .. import report


def report_cache(worker: Any, method: str, argument: Any) -> None:
    """Reports the cache as one of the worker's `kv_cache` methods left it."""
    for figures in _figures(worker, method, argument):
        report(**figures)


def kv_cache(worker: Any, method: str, arguments: list[Any]) -> tuple[int, int]:
    """The cache's bytes and tokens."""
    found = dict(ChainMap(*_figures(worker, method, arguments[0])))
    return found.get("kv_cache_bytes", 0), found.get("kv_tokens", 0)


def _figures(worker: Any, method: str, argument: Any) -> Iterator[dict[str, int]]:
    """The size comes first, so that it is kept even if the tokens cannot be worked out."""
    if method == "initialize_cache":  # V0, whose cache is one pool of equal blocks.
        yield {
            "kv_cache_bytes": argument * worker.get_cache_block_size_bytes(),
            "kv_tokens": argument * worker.cache_config.block_size,
        }
        return
    if method == "extend_kv_cache":
        config = copy.copy(worker._kv_cache_config)
        config.num_blocks = argument
        # Its tensors span an address range, of which only this much is memory.
        size = worker.model_runner.extensible_kv_cache.physical_bytes
        yield {"kv_cache_bytes": size, "kv_cache_mapped_bytes": size}
    elif _is_extensible(worker):
        return  # It has no size until the graphs are captured.
    else:
        config = argument
        size = _allocated_bytes(worker)
        if config.kv_cache_groups and not size:
            raise LookupError("this vLLM keeps its KV cache where the probe does not look")
        yield {"kv_cache_bytes": size}
    yield {"kv_blocks": config.num_blocks, "kv_tokens": _tokens(worker.vllm_config, config)}


def fills_budget(worker: Any) -> bool:
    """Whether the memory that profiling finds is what decides the cache's size."""
    override = getattr(worker.cache_config, "num_gpu_blocks_override", None)
    return override is None and not _is_extensible(worker)


def _is_extensible(worker: Any) -> bool:
    return bool(getattr(worker.cache_config, "enable_extensible_kv_cache", False))


def _allocated_bytes(worker: Any) -> int:
    """Layers can be views of one allocation, so each storage counts once."""
    layers = worker.vllm_config.compilation_config.static_forward_context.values()
    # Some releases list only one cache of each decoder layer in the runner.
    caches = [getattr(worker.model_runner, "kv_caches", None)]
    caches += [getattr(layer, "kv_cache", None) for layer in layers]
    storages = (tensor.untyped_storage() for tensor in _tensors(caches) if tensor.is_cuda)
    return sum({storage.data_ptr(): storage.nbytes() for storage in storages}.values())


def _tensors(value: Any) -> Iterator[Any]:
    if isinstance(value, sys.modules["torch"].Tensor):
        yield value
    elif isinstance(value, (list, tuple, dict)):  # A Mamba layer has several states.
        for item in value.values() if isinstance(value, dict) else value:
            yield from _tensors(item)


def _tokens(vllm_config: Any, config: Any) -> int:
    """The context that the cache holds, in requests of the greatest length."""
    groups = config.kv_cache_groups
    if not groups:
        return 0
    block_size: int = getattr(groups[0], "kv_cache_spec", groups[0]).block_size
    slots: int = config.num_blocks * block_size
    utilities = importlib.import_module("vllm.v1.core.kv_cache_utils")
    if len(groups) == 1 and not hasattr(utilities, "get_max_concurrency_for_kv_cache_config"):
        return slots  # 0.9.0, which gives every layer room for every token.
    length = vllm_config.model_config.max_model_len
    requests = utilities.get_max_concurrency_for_kv_cache_config(vllm_config, config)
    if math.isclose(requests * math.ceil(length / block_size), config.num_blocks):
        # Full attention. Releases differ in whether a request's last block counts whole, and that
        # must not look like a change in the cache.
        return slots
    return int(requests * length)
