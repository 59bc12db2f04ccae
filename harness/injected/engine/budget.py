"""How much of the GPU goes to the KV cache, by the rules of vLLM 0.9.1.

The budget is `gpu_memory_utilization` times the card's total. The cache gets what the weights, the
profile run's peak and memory outside PyTorch leave of it. CUDA graphs come later, and on top.
"""

from dataclasses import dataclass

import torch

from .cache import BLOCK_SIZE, blocks_for


class _Shortfall(RuntimeError):
    def __init__(self, message: str, requested_bytes: int, free_bytes: int) -> None:
        super().__init__(message)
        self.requested_bytes = requested_bytes
        self.free_bytes = free_bytes


class NotEnoughFreeMemory(_Shortfall):
    """Less of the GPU is free at start-up than the engine was told to use."""


class KVCacheTooSmall(_Shortfall):
    """The budget leaves no room for a cache that holds one request of `max_model_len`."""


def _gib(size: int) -> str:
    return f"{size / 2**30:.2f} GiB"


@dataclass(frozen=True)
class MemoryBudget:
    allowed_bytes: int
    free_at_start: int

    @classmethod
    def claim(cls, utilization: float, free: int, total: int) -> "MemoryBudget":
        allowed = int(total * utilization)
        if free < allowed:
            raise NotEnoughFreeMemory(
                f"gpu_memory_utilization={utilization} asks for {_gib(allowed)} of this GPU's "
                f"{_gib(total)}, but only {_gib(free)} is free. Lower it, or stop the other "
                "processes on the GPU.",
                allowed,
                free,
            )
        return cls(allowed, free)

    def left_after_profile(self) -> int:
        peak = torch.cuda.max_memory_allocated()
        torch.cuda.empty_cache()
        # Growth since start-up, so a neighbour that was there first is not charged to this engine.
        taken = self.free_at_start - torch.cuda.mem_get_info()[0]
        outside_tensors = max(0, taken - torch.cuda.memory_allocated())
        return self.allowed_bytes - peak - outside_tensors


def count_blocks(available: int, block_bytes: int, max_model_len: int) -> int:
    """The number of cache blocks that `available` bytes buy, the null block included."""
    blocks = available // block_bytes
    needed = blocks_for(max_model_len) + 1
    if blocks >= needed:
        return blocks
    if blocks > 1:
        reason = (
            f"the budget leaves {_gib(available)}. Raise gpu_memory_utilization, or lower "
            f"max_model_len to {(blocks - 1) * BLOCK_SIZE}."
        )
    else:
        reason = (
            "the weights and the profile run use up the budget. Raise gpu_memory_utilization or "
            "tp, or lower max_num_batched_tokens or max_num_seqs."
        )
    raise KVCacheTooSmall(
        f"one request of max_model_len={max_model_len} needs {_gib(needed * block_bytes)} of KV "
        f"cache, but {reason}",
        needed * block_bytes,
        max(0, available),
    )
