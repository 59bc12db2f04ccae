"""One data-parallel replica of stock vLLM, without a server: start it and send it requests."""

from __future__ import annotations

import copy
import gc
import itertools
import json
import math
import os
import sys
from contextlib import nullcontext
from typing import Any

import vram_probe
from vram_probe.vllm import versions

from .imports import frozen_imports
from .traffic import Traffic
from .vllm_setup import engine_arguments

#: Steps that may go by without a token, besides those that the prompts take.
_SPARE_STEPS = 16
_request_ids = map(str, itertools.count())
_kept: list[object] = []


def main(order: dict[str, Any], model: str, cache: str) -> None:
    with frozen_imports():
        arguments = engine_arguments(order, model, cache)
        if order["dense"] and "VLLM_DP_SIZE" in os.environ and not versions.joins_dense_replicas():
            _stand_alone()
        from vllm import LLM

    traffic = Traffic(**order["requests"])
    llm = LLM(**copy.deepcopy(arguments))
    _run_rounds(llm, traffic, order["rounds"], order["sleep"])
    for _ in range(order["restarts"]):
        with vram_probe.phase("shutdown"):
            _shut_down(llm)
            del llm
            _clean_up()
        llm = LLM(**copy.deepcopy(arguments))
        _run_rounds(llm, traffic, order["rounds"], order["sleep"])
    # Also keeps a replica from leaving while its peers are still in a collective with it.
    vram_probe.hold()
    # vLLM's finalizer can hang, and the supervisor ends that only once the program is over.
    _kept.append(llm)


def _run_rounds(llm: Any, traffic: Traffic, rounds: int | None, sleep: int) -> None:
    for _ in range(rounds or 1):
        with vram_probe.round() if rounds else nullcontext():
            _serve(llm, traffic)
            if sleep:
                llm.sleep(level=sleep)
                llm.wake_up()


def _serve(llm: Any, traffic: Traffic) -> None:
    from vllm import SamplingParams

    engine = llm.llm_engine
    model = engine.vllm_config.model_config
    prompt_len, output_len = traffic.lengths(model.max_model_len)
    sampling: dict[str, Any] = traffic.sampling
    settings = SamplingParams(max_tokens=output_len, ignore_eos=True, detokenize=False, **sampling)
    prompts = (traffic.conversations if traffic.images else traffic.prompts)(prompt_len)
    if model.runner_type == "pooling":
        if traffic.images:
            raise ValueError("images can only be sent to a model that generates text")
        settings = versions.pooling_settings(llm)
    # In whole batches, so that replicas that step together also fall idle together.
    for start in range(0, len(prompts), traffic.concurrency):
        batch = {next(_request_ids): each for each in prompts[start : start + traffic.concurrency]}
        if traffic.images:
            llm.chat(list(batch.values()), settings, use_tqdm=False)
            continue
        for name, ids in batch.items():
            engine.add_request(name, {"prompt_token_ids": ids}, settings)
        _finish(engine, list(batch), prompt_len + output_len)


def _finish(engine: Any, requests: list[str], length: int) -> None:
    """Step until the requests end, or until it is plain that they never will."""
    scheduler = engine.vllm_config.scheduler_config
    chunk = getattr(scheduler, "long_prefill_token_threshold", 0) or length
    # A request that was preempted is computed again, its output so far included.
    prefills = math.ceil(length / min(chunk, scheduler.max_num_batched_tokens))
    patience, silent = 2 * prefills + len(requests) + _SPARE_STEPS, 0
    while engine.has_unfinished_requests():
        silent = 0 if engine.step() else silent + 1
        if silent > patience:
            from vram_probe.recorder import recorder

            recorder.complain("vLLM stopped producing tokens, so its requests were cut short.")
            engine.abort_request(requests)
            return


def _shut_down(llm: Any) -> None:
    """Through the outermost object that has a way to, in this release."""
    engine = llm.llm_engine
    inner = [getattr(engine, name, engine) for name in ("engine_core", "model_executor")]
    next(owner for owner in (llm, engine, *inner) if hasattr(owner, "shutdown")).shutdown()


def _clean_up() -> None:
    import torch
    from vllm.distributed.parallel_state import cleanup_dist_env_and_memory

    gc.collect()
    # Where the engine had a process of its own, this one must not start CUDA.
    if torch.cuda.is_initialized():
        cleanup_dist_env_and_memory()


def _stand_alone() -> None:
    """Be an independent engine on this replica's share of the GPUs."""
    rank, size = int(os.environ["VLLM_DP_RANK"]), int(os.environ["VLLM_DP_SIZE"])
    gpus = os.environ["CUDA_VISIBLE_DEVICES"].split(",")
    share = len(gpus) // size
    os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(gpus[rank * share : (rank + 1) * share])
    for name in [name for name in os.environ if name.startswith("VLLM_DP_")]:
        del os.environ[name]


if __name__ == "__main__":
    order = json.loads(sys.argv[1])
    try:
        main(order, *sys.argv[2:])
    except Exception as error:
        if not order["rehearsal"]:
            raise
        print(f"The run that warms the compile cache ended early: {error!r}")
