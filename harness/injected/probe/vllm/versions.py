"""All that differs between vLLM's releases.

Names are looked for, and version numbers are not consulted, so a commit between releases works too.
"""

from __future__ import annotations

import dataclasses
import importlib.util
import sys
from types import FrameType
from typing import Any

#: By module, the phase of each `Worker` method. The second is the V0 engine of 0.9 and 0.10.
WORKER_PHASES = {
    "vllm.v1.worker.gpu_worker": {
        "init_device": "load",
        "load_model": "load",
        "determine_available_memory": "profile",
        "initialize_from_config": "kv_cache",
        "compile_or_warm_up_model": "warmup",
        "extend_kv_cache": "kv_cache",
    },
    "vllm.worker.worker": {
        "init_device": "load",
        "load_model": "load",
        "determine_num_available_blocks": "profile",
        "initialize_cache": "kv_cache",
        "_warm_up_model": "warmup",
    },
}
#: The extensible cache is sized after capture. Older releases do not have it.
OPTIONAL_METHODS = {"extend_kv_cache"}

#: What vLLM says about itself, by our name for it, as a path from the worker.
OWN_FIGURES = {
    "vllm_non_torch_bytes": ("non_torch_memory",),
    "vllm_graph_estimate_bytes": ("cudagraph_memory_estimate",),
    "vllm_free_at_startup_bytes": ("init_snapshot", "free_memory"),
    "vllm_requested_bytes": ("requested_memory",),
}

#: Variables that change what vLLM allocates, and so belong with its figures.
VARIABLES = (
    "VLLM_ALL2ALL_BACKEND",
    "VLLM_ATTENTION_BACKEND",
    "VLLM_MEMORY_PROFILER_ESTIMATE_CUDAGRAPHS",
    "VLLM_USE_FLASHINFER_SAMPLER",
    "VLLM_USE_V1",
    "VLLM_USE_V2_MODEL_RUNNER",
)


def graph_label(frame: FrameType | None) -> tuple[int | None, str | None] | None:
    """The size and mode being captured. No release offers them but as its callers' locals."""
    while frame:
        code = frame.f_code
        in_vllm = frame.f_globals.get("__name__", "").startswith("vllm.")
        if in_vllm and _SIZE_LOCALS.intersection(code.co_varnames + code.co_cellvars):
            found = _label_in(_locals(frame))
            if found:
                return found
        frame = frame.f_back
    return None


_SIZE_LOCALS = {"desc", "batch_descriptor", "runtime_shape", "batch_size"}


def _label_in(names: dict[str, Any]) -> tuple[int | None, str | None] | None:
    owner = names.get("self")
    if hasattr(names.get("desc"), "cg_mode"):  # The second model runner, default by 0.35.
        return names["desc"].num_tokens, names["desc"].cg_mode.name.lower()
    if hasattr(names.get("batch_descriptor"), "num_tokens") and hasattr(owner, "runtime_mode"):
        return names["batch_descriptor"].num_tokens, names["self"].runtime_mode.name.lower()
    if isinstance(names.get("runtime_shape"), int):  # 0.9
        full = getattr(getattr(owner, "compilation_config", None), "full_cuda_graph", False)
        return names["runtime_shape"], "full" if full else "piecewise"
    if isinstance(names.get("batch_size"), int) and hasattr(owner, "graph_runners"):  # V0
        return names["batch_size"], "full"
    return None


def _locals(frame: FrameType) -> dict[str, Any]:
    snapshot = frame.f_locals
    names = dict(snapshot)
    if sys.version_info < (3, 13):
        snapshot.clear()  # The frame keeps this copy, which would keep its tensors alive.
    return names


def capture_sizes(config: Any) -> list[int] | str:
    if config.model_config.enforce_eager:
        return "eager"
    return sorted(config.compilation_config.cudagraph_capture_sizes or []) or "eager"


def needs_tokenizer() -> bool:
    """Before `skip_tokenizer_init` worked in the V1 engine."""
    return importlib.util.find_spec("vllm.transformers_utils.tokenizer_group") is not None


def largest_graph_arguments(size: int) -> dict[str, Any]:
    """Arguments that cut vLLM's own list of sizes."""
    from vllm.config import CompilationConfig

    if any(f.name == "max_cudagraph_capture_size" for f in dataclasses.fields(CompilationConfig)):
        return {"max_cudagraph_capture_size": size}
    return {"cudagraph_capture_sizes": [s for s in (1, 2, 4, *range(8, 513, 8)) if s <= size]}


def joins_dense_replicas() -> bool:
    """Later releases refuse offline data parallelism unless the model has experts."""
    from vllm.config import ParallelConfig

    return not any(f.name == "is_moe_model" for f in dataclasses.fields(ParallelConfig))


def pooling_settings(llm: Any) -> Any:
    """A request for the task that the model was made for. Early releases have only one."""
    from vllm import PoolingParams

    supported = getattr(llm, "supported_tasks", None)
    if not supported:
        return PoolingParams()
    preferred = [task for task in ("embed", "classify") if task in supported]
    return PoolingParams(task=[*preferred, *supported][0])
