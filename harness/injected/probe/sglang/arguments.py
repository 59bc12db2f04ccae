"""Writes down SGLang's arguments as a matrix's parameters."""

from __future__ import annotations

import copy
import re
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from ..recorder import guarded
from ..settings import SECRET, is_json, note_settings, plain_variables
from ..wrapping import around
from .names import MATRIX_NAMES, as_params

#: The harness decides these, or they belong to one machine or one launch.
_COVERED = re.compile(
    r"model_path|tokenizer_path|skip_tokenizer_init|load_format|served_model_name|log_level\w*|"
    r"sleep_on_idle|host|(\w+_)?port|base_gpu_id|gpu_id_step|dist_init_addr|ssl_\w+|watermark_\w+|"
    r"_\w+"
)


@guarded
def patch_arguments(module: ModuleType) -> None:
    around(module.ServerArgs, "resolve_once", _resolve)


def _resolve(call: Callable[..., Any], arguments: Any) -> Any:
    if getattr(arguments, "_resolution_finished", False):
        return call(arguments)
    chosen: dict[str, Any] = {}
    _note_choices(arguments, chosen)  # First, because resolving sets variables.
    result = call(arguments)
    if chosen:
        _note_resolved(arguments, **chosen)
    return result


@guarded
def _note_choices(arguments: Any, chosen: dict[str, Any]) -> None:
    usual = type(arguments)(model_path=arguments.model_path)
    changed = {
        name: copy.deepcopy(value)
        for name in arguments.__struct_fields__
        if not (_COVERED.fullmatch(name) or SECRET.search(name))
        and is_json(value := getattr(arguments, name))
        and value not in (None, getattr(usual, name))
    }
    known = dir(sys.modules["sglang.srt.environ"].envs)
    chosen.update(params=as_params(changed), variables=plain_variables("SGLANG_", known))


@guarded
def _note_resolved(arguments: Any, params: dict[str, Any], variables: dict[str, str]) -> None:
    final = arguments.resolved_dict()
    resolved = {
        MATRIX_NAMES[name]: final[name] for name in ("mem_fraction_static", "chunked_prefill_size")
    }
    for step in ("prefill", "decode"):
        graphs = final["cuda_graph_config"][step]
        if graphs["backend"] != "disabled":
            resolved[f"engine_args.cuda_graph_max_bs_{step}"] = graphs["max_bs"]
    note_settings("sglang", arguments.model_path, params, resolved, variables)
