"""Wraps the methods of vLLM's GPU worker, in whichever process imports it."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from .. import graph, phase, report
from ..graphs import tracker
from ..recorder import guarded, recorder
from ..scheduled import Scheduled
from ..wrapping import around, before
from . import kv_cache, lifetime, versions


@guarded
def patch_package(vllm: ModuleType) -> None:
    tracker.find_label = lambda: versions.graph_label(sys._getframe())
    variables = {name: os.environ[name] for name in versions.VARIABLES if name in os.environ}
    recorder.engine = {"name": f"vllm {vllm.__version__}", "variables": variables}


@guarded
def patch_worker(module: ModuleType) -> None:
    worker = getattr(module, "Worker", None)
    for method, name in versions.WORKER_PHASES[module.__name__].items():
        wrapper = functools.partial(_in_phase, method, name)
        if not around(worker, method, wrapper) and method not in versions.OPTIONAL_METHODS:
            _missing(f"Worker.{method}", f"the {name} phase and its figures are incomplete")
    if not before(worker, "execute_model", _count):
        _missing("Worker.execute_model", "the serve phase and scheduled tokens are missing")
    lifetime.patch_sleep(worker)


def _missing(what: str, consequence: str) -> None:
    recorder.complain(f"This vLLM has no {what}, so {consequence}.")


def _in_phase(
    method: str, name: str, call: Callable[..., Any], worker: Any, *args: Any, **kwargs: Any
) -> Any:
    if method == "init_device":
        recorder.enter_phase(None)  # An earlier engine in this process was serving.
        _scheduled.reset()
    with phase(name):
        lifetime.claim_own_tensors()
        result = call(worker, *args, **kwargs)
        _harvest(worker, method, name, [*args, *kwargs.values()], result)
        return result


@guarded
def _harvest(worker: Any, method: str, name: str, arguments: list[Any], result: Any) -> None:
    if method == "init_device":
        _patch_runner(worker.model_runner.__class__)
    elif method == "load_model":
        report(weights_bytes=int(worker.model_runner.model_memory_usage))
    elif name == "profile":
        for figure, path in versions.OWN_FIGURES.items():
            value = functools.reduce(lambda owner, key: getattr(owner, key, None), path, worker)
            if value:
                report(**{figure: int(value)})
        if isinstance(result, (int, float)) and kv_cache.fills_budget(worker):
            report(vllm_kv_budget_bytes=result)
    elif name == "kv_cache":
        kv_cache.report_cache(worker, method, arguments[0])
        if config := getattr(worker, "model_config", None):
            report(max_model_len=config.max_model_len)
    if name in ("profile", "warmup"):  # A start that runs out of memory never ends its warm-up.
        recorder.note("compile_cache", state=_compile_cache())


@functools.cache
def _patch_runner(runner: type) -> None:
    if not around(runner, "profile_run", _profile_run):
        _missing(f"{runner.__name__}.profile_run", "the activation peak is missing")
    if not around(runner, "capture_model", _capture_model):
        _missing(f"{runner.__name__}.capture_model", "graphs are counted under warmup")
    around(runner, "_dummy_run", _dummy_run)


def _profile_run(call: Callable[..., Any], runner: Any, *args: Any, **kwargs: Any) -> Any:
    """vLLM resets the peak just before, in every release, but only some keep the difference."""
    cuda = sys.modules["torch"].cuda
    allocated, peak = cuda.memory_allocated(runner.device), cuda.max_memory_allocated(runner.device)
    result = call(runner, *args, **kwargs)
    if recorder.phase == "profile" and cuda.max_memory_allocated(runner.device) > peak:
        report(activation_peak_bytes=cuda.max_memory_allocated(runner.device) - allocated)
    return result


def _capture_model(call: Callable[..., Any], runner: Any, *args: Any, **kwargs: Any) -> Any:
    if recorder.phase == "profile":  # A throwaway capture, made for an estimate.
        return call(runner, *args, **kwargs)
    with phase("capture"):
        size = call(runner, *args, **kwargs)
    if isinstance(size, int):
        report(vllm_graph_bytes=size)
    return size


def _dummy_run(call: Callable[..., Any], runner: Any, *args: Any, **kwargs: Any) -> Any:
    """Names the size also when memory runs out in the warm-up that precedes its capture."""
    size = args[0] if args else kwargs.get("num_tokens")
    if recorder.phase != "capture" or not isinstance(size, int):
        return call(runner, *args, **kwargs)
    with graph(size):
        return call(runner, *args, **kwargs)


def _compile_cache() -> str | None:
    """Compiling takes memory during the profile run, and so changes the size of the KV cache."""
    counter = getattr(sys.modules.get("vllm.compilation.counter"), "compilation_counter", None)
    dynamo = sys.modules.get("torch._dynamo.utils")
    inductor = dynamo.counters["inductor"] if dynamo else {}
    if inductor.get("fxgraph_cache_miss") or inductor.get("fxgraph_cache_bypass"):
        return "cold"
    # In 0.35 some models compile without touching Inductor's counters.
    compiled = ("num_aot_compiles", "num_compiled_artifacts_saved", "num_aot_artifacts_saved")
    if any(getattr(counter, name, 0) for name in compiled):
        return "cold"
    loaded = ("num_graphs_seen", "num_compiled_artifacts_loaded", "num_aot_artifacts_loaded")
    return "warm" if any(getattr(counter, name, 0) for name in loaded) else None


_scheduled = Scheduled()


@guarded
def _count(worker: Any, *args: Any, **kwargs: Any) -> None:
    if recorder.phase is None:
        recorder.enter_phase("serve")
    step: Any = next(iter((*args, *kwargs.values())), None)
    tokens = getattr(step, "total_num_scheduled_tokens", 0)
    if recorder.phase == "serve" and tokens:
        prompts = [
            (len(new.prompt_token_ids or ()), getattr(new.sampling_params, "prompt_logprobs", None))
            for new in step.scheduled_new_reqs
        ]
        _scheduled.step(tokens, prompts)
