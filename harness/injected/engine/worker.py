"""The life of one rank, phase by phase."""

import os
import random

import torch

from . import marks
from .budget import MemoryBudget, count_blocks
from .cache import BLOCK_SIZE
from .model import Model
from .parallel import join_world, leave_world, split_world
from .runner import ModelRunner
from .scheduler import Request
from .settings import EngineSettings
from .weights import Loader


@torch.inference_mode()
def run(settings: EngineSettings) -> None:
    with marks.phase("load"):
        model, budget = _load(settings)
    with marks.phase("profile"):
        runner = _profile(model, settings)
        available = budget.left_after_profile()
    with marks.phase("kv_cache"):
        _allocate_cache(runner, available)
    try:
        if settings.cuda_graph_sizes:
            with marks.phase("capture"):
                runner.capture()
        with marks.phase("warmup"):
            runner.warm_up_sampler()
        with marks.phase("serve"):
            for _ in range(settings.rounds):
                with marks.round():
                    _serve(runner)
        marks.hold()
    finally:
        # NCCL does not let go of a communicator while a graph that uses it exists.
        runner.release_graphs()
    leave_world()


def _load(settings: EngineSettings) -> tuple[Model, MemoryBudget]:
    device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0")))
    torch.cuda.set_device(device)
    # cuDNN attention builds a plan for every new shape, and most steps have a new one.
    torch.backends.cuda.enable_cudnn_sdp(False)
    dtype = settings.torch_dtype(torch.cuda.get_device_capability())
    join_world(settings.dp * settings.tp)
    budget = MemoryBudget.claim(settings.gpu_memory_utilization, *torch.cuda.mem_get_info())
    parallel = split_world(settings.dp, settings.tp, settings.expert_parallel, device)

    before = torch.cuda.memory_allocated()
    model = Model(settings.model, parallel, Loader(device, dtype))
    weights = torch.cuda.memory_allocated() - before
    marks.report(weights_bytes=weights)
    _log(f"Weights: {weights / 2**30:.2f} GiB of {dtype}")
    return model, budget


def _profile(model: Model, settings: EngineSettings) -> ModelRunner:
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    runner = ModelRunner(model, settings)
    runner.profile()
    peak = torch.cuda.max_memory_allocated() - before
    marks.report(activation_peak_bytes=peak)
    _log(f"Activation peak: {peak / 2**30:.2f} GiB")
    return runner


def _allocate_cache(runner: ModelRunner, available: int) -> None:
    # Ranks must schedule alike, so all take the smallest cache.
    affordable = count_blocks(available, runner.block_bytes, runner.settings.max_model_len)
    blocks = runner.model.parallel.smallest(affordable)
    runner.allocate_cache(blocks)
    size, tokens = blocks * runner.block_bytes, blocks * BLOCK_SIZE
    marks.report(kv_cache_bytes=size, kv_tokens=tokens, max_model_len=runner.settings.max_model_len)
    _log(f"KV cache: {size / 2**30:.2f} GiB, {tokens:,} tokens")


def _serve(runner: ModelRunner) -> None:
    settings, replicas = runner.settings, runner.model.parallel.dp
    vocabulary = range(settings.model.vocab_size)
    requests = [
        Request(
            random.Random(index).choices(vocabulary, k=settings.prompt_len),
            min(settings.prompt_len + settings.output_len, settings.max_model_len),
            settings.prompt_logprobs,
        )
        for index in range(replicas.rank, settings.num_prompts, replicas.size)
    ]
    scheduled = 0
    for tokens in runner.serve(requests):
        scheduled += tokens
        marks.report(scheduled_tokens=scheduled)
    # An idle replica has read nothing back, so its last step may still be running.
    torch.cuda.synchronize()
    _log(f"Served: {len(requests)} requests, {scheduled:,} tokens")


def _log(message: str) -> None:
    print(message, flush=True)
