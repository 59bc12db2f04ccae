"""What to try, given what ran out, when, and who held the rest."""

from harness.results.failure import Failure, Holders, Phase
from harness.status import FailureKind
from harness.units import GiB, format_size

_MOST = 3

_BY_KIND: dict[FailureKind, list[str]] = {
    "pinned_host_oom": [
        "Page-locked host memory ran out, not GPU memory: pin less, with a smaller "
        "engine_args.swap_space or engine_args.cpu_offload_gb, or pin_memory=False.",
        "WSL allows about 2 GB of it; elsewhere check the host's free RAM and `ulimit -l`.",
    ],
    "host_oom": [
        "The host's RAM ran out, not the GPU's: raise the memory limit of the container, pod or "
        "job, or run fewer ranks on the node.",
        "Each rank has its own host buffers, such as engine_args.swap_space and offloaded weights.",
    ],
    "shm_exhausted": [
        "Enlarge /dev/shm: --shm-size or --ipc=host in Docker, an emptyDir with medium: Memory in "
        "Kubernetes.",
        "Remove files that dead processes left there, or use fewer data loader workers.",
    ],
    "not_memory": [],
}
_BY_PHASE: dict[Phase, list[str]] = {
    "load": [
        "The weights do not fit: raise tp or pp, or use a smaller dtype or a quantized model.",
    ],
    "profile": [
        "The largest batch does not fit beside the weights: lower max_num_batched_tokens or "
        "max_num_seqs, or raise tp.",
    ],
    "kv_cache": [
        "The cache was sized for more memory than is free: lower gpu_memory_utilization.",
    ],
    "capture": [
        "CUDA graphs need more than the budget leaves: lower max_cuda_graph_size, or list fewer "
        "cuda_graph_sizes.",
        "Or lower gpu_memory_utilization, which trades KV cache for room.",
    ],
    "warmup": [
        "The sampler's warm-up grows with max_num_seqs, and comes after the cache and the graphs: "
        "lower max_num_seqs.",
        "Or make room, with a lower gpu_memory_utilization or max_cuda_graph_size.",
    ],
    "serve": [
        "A step needed more than profiling foresaw: lower max_num_batched_tokens, or leave more "
        "room with a lower gpu_memory_utilization.",
        "If requests ask for prompt_logprobs, suspect them first: profiling leaves them out, and "
        "they grow with the tokens in a step.",
    ],
    "unknown": [
        "Ask for less at once: a smaller batch or, in an engine, a lower max_num_batched_tokens, "
        "max_num_seqs or gpu_memory_utilization.",
    ],
}


def advise(failure: Failure) -> list[str]:
    """Up to three sentences, the likeliest cure first. None if memory is not the cause."""
    if failure.kind in _BY_KIND:
        return list(_BY_KIND[failure.kind])
    held = failure.holders or Holders()
    if failure.kind == "startup_free_memory":
        return _startup(failure, held)
    if failure.kind == "kv_cache_too_small":
        return _small_cache(failure, held)
    return [*_holders(failure, held), *_allocation(failure)][:_MOST]


def _startup(failure: Failure, held: Holders) -> list[str]:
    if failure.phase == "profile":
        return [
            "Another process changed its use of the GPU while the engine profiled: start "
            "instances one after another, or give each its own GPU."
        ]
    amount = format_size(held.neighbour_bytes) if held.neighbour_bytes else "memory"
    advice = [
        f"Other processes hold {amount} on the GPU: find them with nvidia-smi, and stop them or "
        "wait until they have exited."
    ]
    if failure.free_bytes is None or not failure.capacity_bytes:
        advice.append("To share the GPU, lower gpu_memory_utilization to the part that is free.")
    elif (percent := 100 * failure.free_bytes // failure.capacity_bytes) >= 10:
        advice.append(f"To share the GPU, lower gpu_memory_utilization to {percent / 100} or less.")
    return advice


def _small_cache(failure: Failure, held: Holders) -> list[str]:
    advice = [
        "The budget leaves too little for the KV cache: raise gpu_memory_utilization, or lower "
        "max_model_len.",
        "Or shrink what comes first: raise tp for the weights, or lower max_num_batched_tokens "
        "and max_num_seqs for the activations.",
    ]
    if (held.neighbour_bytes or 0) >= GiB:
        advice.append(
            f"Other processes hold {format_size(held.neighbour_bytes or 0)}, which some engines "
            "count against their own budget."
        )
    return advice


def _holders(failure: Failure, held: Holders) -> list[str]:
    """Holders that are large enough to be the cause."""
    requested, capacity = failure.requested_bytes, failure.capacity_bytes
    if requested and capacity and requested > capacity:
        return [
            f"One allocation of {format_size(requested)} is larger than the whole GPU: look for "
            "the size or shape behind it."
        ]
    missing = (requested or 0) - (failure.free_bytes or 0)
    # Small amounts of each are normal, and the next allocation would fail in their place.
    large = max(missing, capacity // 20 if capacity else GiB)
    advice = []
    if (size := held.neighbour_bytes or 0) >= large:
        advice.append(
            f"Other processes hold {format_size(size)} of this GPU: stop them, or use another GPU."
        )
    if (size := held.fragmentation_bytes or 0) >= large and failure.phase != "capture":
        advice.append(
            f"PyTorch has {format_size(size)} reserved but unused, in pieces too small: set "
            "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True."
        )
    if (size := held.graph_bytes or 0) >= large and failure.phase != "capture":
        advice.append(f"CUDA graphs hold {format_size(size)}: lower max_cuda_graph_size.")
    if (size := held.non_torch_bytes or 0) >= 2 * large:
        advice.append(
            f"{format_size(size)} is held outside PyTorch, as by NCCL or the driver's part of "
            "CUDA graphs."
        )
    return advice[: _MOST - 1]


def _allocation(failure: Failure) -> list[str]:
    if failure.kind == "driver_oom" and failure.phase in ("load", "unknown"):
        return [
            "The driver had no room for something outside PyTorch's allocator: check with "
            "nvidia-smi that no other process fills the GPU.",
            "If the GPU is this job's alone, leave more of it free: a lower gpu_memory_utilization "
            "or a smaller batch.",
        ]
    return _BY_PHASE[failure.phase]
