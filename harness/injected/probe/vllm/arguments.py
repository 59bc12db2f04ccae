"""Writes down how an engine was configured, so that `record` can save it as a matrix."""

from __future__ import annotations

import dataclasses
import enum
import os
import re
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from ..recorder import guarded, recorder
from ..wrapping import around
from . import versions

_SECRET = re.compile(r"(^|_)(token|key|secret|password)$")
#: Matrices have their own names for these, or the harness decides them.
_COVERED = re.compile(
    r"model|dtype|enforce_eager|(tensor|pipeline)_parallel_size|data_parallel_\w+|"
    r"enable_expert_parallel|gpu_memory_utilization|max_num_seqs|max_model_len|"
    r"max_num_batched_tokens|\w*cuda_?graph_(capture_)?sizes?|distributed_executor_backend|"
    r"tokenizer\w*|skip_tokenizer_init|load_format|served_model_name|\w+_log_(stats|requests)|_\w+"
)


@guarded
def patch_arguments(module: ModuleType) -> None:
    around(module.EngineArgs, "create_engine_config", _create_engine_config)


def _create_engine_config(
    call: Callable[..., Any], arguments: Any, *args: Any, **kwargs: Any
) -> Any:
    extra: dict[str, Any] = {}
    _note_changes(arguments, extra)  # First, because resolving fills in many of them.
    config = call(arguments, *args, **kwargs)
    _note_config(config, extra)
    return config


@guarded
def _note_changes(arguments: Any, extra: dict[str, Any]) -> None:
    # EngineArgs() would look its default model up on the hub, so read the defaults off the class.
    extra.update(_changed(arguments, _defaults(type(arguments))))


@guarded
def _note_config(config: Any, extra: dict[str, Any]) -> None:
    model, parallel = config.model_config, config.parallel_config
    params = {
        "model": os.path.abspath(model.model) if os.path.isdir(model.model) else model.model,
        "dp": parallel.data_parallel_size,
        "tp": parallel.tensor_parallel_size,
        "pp": parallel.pipeline_parallel_size,
        "expert_parallel": parallel.enable_expert_parallel,
        "dtype": str(model.dtype).removeprefix("torch."),
        "cuda_graph_sizes": versions.capture_sizes(config),
        "gpu_memory_utilization": config.cache_config.gpu_memory_utilization,
        "max_num_seqs": config.scheduler_config.max_num_seqs,
        "max_model_len": model.max_model_len,
        "max_num_batched_tokens": config.scheduler_config.max_num_batched_tokens,
        **{f"engine_args.{name}": value for name, value in extra.items()},
    }
    # Tests often build their model in a temporary folder.
    file = os.path.join(model.model, "config.json")
    text = None
    if os.path.isfile(file):
        with open(file, encoding="utf-8") as stream:
            text = stream.read()
    recorder.note("arguments", params=params, model_config=text, python=sys.executable)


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
        if not field.init or _COVERED.fullmatch(name) or _SECRET.search(name):
            continue
        value, usual = getattr(config, name), defaults.get(name)
        if hasattr(value, "__dataclass_fields__"):
            value, usual = _changed(value, vars(value.__class__())), {}
        elif isinstance(value, enum.Enum) and value != usual:
            value = value.value if isinstance(value, (int, str)) else value.name
        if value is not None and value != usual and _is_json(value):
            changed[name] = value
    return changed


def _is_json(value: object) -> bool:
    if isinstance(value, dict):
        return all(isinstance(key, str) and _is_json(item) for key, item in value.items())
    if isinstance(value, list):
        return all(map(_is_json, value))
    return value is None or isinstance(value, (str, int, float))
