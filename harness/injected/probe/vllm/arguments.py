"""Writes down vLLM's arguments as a matrix's parameters."""

from __future__ import annotations

import copy
import dataclasses
import enum
import re
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from ..recorder import guarded
from ..settings import SECRET, is_json, note_settings, plain_variables
from ..wrapping import around
from . import versions

#: These are read from the resolved config, or the harness decides them.
_COVERED = re.compile(
    r"model|(tensor|pipeline)_parallel_size|data_parallel_\w+|enable_expert_parallel|"
    r"distributed_executor_backend|tokenizer\w*|skip_tokenizer_init|load_format|"
    r"served_model_name|\w+_log_(stats|requests)|_\w+"
)
#: Arguments that are parameters of a matrix, and the name that it has for each.
MATRIX_NAMES = {
    "dtype": "dtype",
    "cudagraph_capture_sizes": "cuda_graph_sizes",
    "max_cudagraph_capture_size": "max_cuda_graph_size",
    "gpu_memory_utilization": "gpu_memory_utilization",
    "max_num_seqs": "max_num_seqs",
    "max_model_len": "max_model_len",
    "max_num_batched_tokens": "max_num_batched_tokens",
}


@guarded
def patch_arguments(module: ModuleType) -> None:
    around(module.EngineArgs, "create_engine_config", _create_engine_config)


def _create_engine_config(
    call: Callable[..., Any], arguments: Any, *args: Any, **kwargs: Any
) -> Any:
    chosen: dict[str, Any] = {}
    # First, because resolving fills in this card's defaults, and sets variables.
    _note_choices(arguments, args[0] if args else kwargs.get("usage_context"), chosen)
    config = call(arguments, *args, **kwargs)
    if chosen:
        _note_config(config, **chosen)
    return config


@guarded
def _note_choices(arguments: Any, context: Any, chosen: dict[str, Any]) -> None:
    # EngineArgs() would look its default model up on the hub, so read the defaults off the class.
    changed = _changed(arguments, _defaults(type(arguments)))
    # `vllm serve` has other defaults than `LLM()`, which is what a matrix starts.
    if (entry_point := getattr(context, "name", "UNKNOWN_CONTEXT")) != "LLM_CLASS":
        changed["usage_context"] = entry_point
    chosen.update(params=_as_params(changed), variables=_variables())


def _as_params(changed: dict[str, Any]) -> dict[str, Any]:
    compilation = changed.get("compilation_config")
    if isinstance(compilation, dict):
        for name in MATRIX_NAMES:
            if compilation.get(name):
                changed[name] = compilation.pop(name)
        if not compilation:
            del changed["compilation_config"]
    params = {
        ours: changed.pop(theirs)
        for theirs, ours in MATRIX_NAMES.items()
        if changed.get(theirs) not in (None, [], -1)  # A length of -1 is "as much as fits".
    }
    if changed.pop("enforce_eager", False):
        params["cuda_graph_sizes"] = "eager"
    if "cuda_graph_sizes" in params:  # It outranks a largest size, and the old argument.
        params.pop("max_cuda_graph_size", None)
        changed.pop("cuda_graph_sizes", None)
    return params | {f"engine_args.{name}": value for name, value in changed.items()}


def _variables() -> dict[str, str]:
    """Those of vLLM's variables that are set to a plain word or number."""
    known = getattr(sys.modules.get("vllm.envs"), "environment_variables", versions.VARIABLES)
    return plain_variables("VLLM_", known)


@guarded
def _note_config(config: Any, params: dict[str, Any], variables: dict[str, str]) -> None:
    model, parallel = config.model_config, config.parallel_config
    layout = {
        "dp": parallel.data_parallel_size,
        "tp": parallel.tensor_parallel_size,
        "pp": parallel.pipeline_parallel_size,
        "expert_parallel": parallel.enable_expert_parallel,
    }
    resolved = {
        "dtype": str(model.dtype).removeprefix("torch."),
        "cuda_graph_sizes": versions.capture_sizes(config),
        "gpu_memory_utilization": config.cache_config.gpu_memory_utilization,
        "max_num_seqs": config.scheduler_config.max_num_seqs,
        "max_model_len": model.max_model_len,
        "max_num_batched_tokens": config.scheduler_config.max_num_batched_tokens,
    }
    note_settings("vllm", model.model, layout | params, resolved, variables)


def _defaults(kind: Any) -> dict[str, Any]:
    return {
        field.name: field.default_factory() if callable(field.default_factory) else field.default
        for field in dataclasses.fields(kind)
    }


def _changed(config: Any, defaults: dict[str, Any]) -> dict[str, Any]:
    """The fields that differ from their defaults, as JSON values."""
    changed = {}
    for field in dataclasses.fields(config):
        name = field.name
        if not field.init or _COVERED.fullmatch(name) or SECRET.search(name):
            continue
        value, usual = getattr(config, name), defaults.get(name)
        if hasattr(value, "__dataclass_fields__"):
            value, usual = _changed(value, vars(value.__class__())), {}
        elif isinstance(value, enum.Enum) and value != usual:
            value = value.value if isinstance(value, (int, str)) else value.name
        elif type(value).__name__ == "dtype":
            value = str(value).removeprefix("torch.")
        elif value == "" and usual is None:  # The command line's way to leave it unset.
            continue
        if value is not None and value != usual and is_json(value):
            changed[name] = copy.deepcopy(value)  # vLLM adds its own objects to some tables.
    return changed
