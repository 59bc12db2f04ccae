"""Wraps the methods of SGLang's scheduler, of which each GPU has one in a process of its own.

Its stages follow one another, so a phase lasts until the next begins. An error leaves it as it is.
"""

from __future__ import annotations

import os
import weakref
from collections.abc import Callable
from types import ModuleType
from typing import Any

from ..graphs import tracker
from ..recorder import guarded, recorder
from ..scheduled import Scheduled
from ..sleeping import mark_phases
from ..wrapping import around, before
from . import capture, failures, figures

#: Variables that change what SGLang allocates, and so belong with its figures.
_VARIABLES = (
    "SGLANG_ENABLE_JIT_DEEPGEMM",
    "SGLANG_ENABLE_POST_CAPTURE_KV_SIZING",
    "SGLANG_FLASHINFER_WORKSPACE_SIZE",
    "SGLANG_MEMORY_SAVER_CUDA_GRAPH",
)


@guarded
def patch_package(sglang: ModuleType) -> None:
    failures.watch_signals()
    variables = {name: os.environ[name] for name in _VARIABLES if name in os.environ}
    recorder.engine = {"name": f"sglang {sglang.__version__}", "variables": variables}
    if not os.path.isfile(os.path.join(sglang.__path__[0], "srt", "managers", "scheduler.py")):
        _missing("srt.managers.scheduler", "phases and its own figures are missing")


@guarded
def patch_scheduler(module: ModuleType) -> None:
    scheduler = getattr(module, "Scheduler", None)
    if not around(scheduler, "__init__", _start):
        _missing("Scheduler", "phases and its own figures are missing")


def _missing(what: str, consequence: str) -> None:
    recorder.complain(f"This SGLang has no {what}, so {consequence}.")


def _start(call: Callable[..., None], scheduler: Any, *args: Any, **kwargs: Any) -> None:
    _patch_stages(type(scheduler))
    recorder.enter_phase("load")
    call(scheduler, *args, **kwargs)
    if tracker.alive and not capture.sizes_seen():
        _missing("BaseCudaGraphRunner.capture_one_shape", "graphs have no sizes")
    if not figures.has_model():
        _missing("ModelRunner.load_model", "the weights and the KV cache have no figures")
    figures.report_start(scheduler)
    recorder.enter_phase(None)


@guarded
def _patch_stages(scheduler: type) -> None:
    if not around(scheduler, "init_memory_pools", _allocate_cache):
        _missing("Scheduler.init_memory_pools", "the KV cache is counted under load")
    if not around(scheduler, "init_all_cuda_graphs", _capture_graphs):
        _missing("Scheduler.init_all_cuda_graphs", "warm-up and capture have no phases")
    if not before(scheduler, "run_batch", _count):
        _missing("Scheduler.run_batch", "the serve phase and scheduled tokens are missing")


@guarded
def patch_runner(module: ModuleType) -> None:
    runner = getattr(module, "ModelRunner", None)
    around(runner, "load_model", figures.load_model)
    around(runner, "post_capture_resize_kv_pool", _resize_cache)


def _allocate_cache(call: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    recorder.enter_phase("kv_cache")
    result = call(*args, **kwargs)
    figures.report_cache(sized=False)
    recorder.enter_phase("warmup")  # The attention back ends make their workspaces next.
    return result


def _resize_cache(call: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    recorder.enter_phase("kv_cache")
    result = call(*args, **kwargs)
    recorder.enter_phase("warmup")
    return result


def _capture_graphs(call: Callable[..., Any], scheduler: Any, *args: Any, **kwargs: Any) -> Any:
    recorder.enter_phase("warmup")  # The first graph runner begins the capture phase.
    result = call(scheduler, *args, **kwargs)
    figures.report_graphs(scheduler)
    recorder.enter_phase("warmup")
    return result


@guarded
def patch_sleep(module: ModuleType) -> None:
    manager = getattr(module, "SchedulerWeightUpdaterManager", None)
    mark_phases(manager, "release_memory_occupation", "resume_memory_occupation")
    before(manager, "release_memory_occupation", lambda *_, **__: recorder.enter_phase(None))


_scheduled = Scheduled()
#: A long prompt is prefilled over several steps.
_begun: weakref.WeakSet[Any] = weakref.WeakSet()


@guarded
def _count(scheduler: Any, batch: Any, *_: Any, **__: Any) -> None:
    if recorder.phase is None:
        recorder.enter_phase("serve")
    if recorder.phase != "serve" or not batch.reqs:
        return
    if batch.forward_mode.is_decode():
        _scheduled.step(len(batch.reqs), ())
        return
    new = [request for request in batch.reqs if request not in _begun]
    _begun.update(new)
    asked = [r for r in new if not r.rid.startswith("HEALTH_CHECK")]
    prompts = [(len(r.origin_input_ids), _prompt_logprobs(r)) for r in asked]
    _scheduled.step(batch.extend_num_tokens or 0, prompts)


def _prompt_logprobs(request: Any) -> int | None:
    if not (request.return_logprob and request.logprob_start_len == 0):
        return None
    return int(getattr(request, "logprob", request).top_logprobs_num)
