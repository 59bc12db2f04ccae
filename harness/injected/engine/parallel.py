"""Process groups. Ranks are numbered replica by replica: rank = dp_rank * tp + tp_rank."""

import os
from dataclasses import dataclass

import torch
import torch.distributed as dist
from torch import Tensor

# Recent releases of torch deprecate the older names.
_all_gather = getattr(dist, "all_gather_single", None) or dist.all_gather_into_tensor
_reduce_scatter = getattr(dist, "reduce_scatter_single", None) or dist.reduce_scatter_tensor


@dataclass(frozen=True)
class Group:
    """Ranks that exchange device tensors. A group of one exchanges nothing."""

    rank: int = 0
    size: int = 1
    handle: dist.ProcessGroup | None = None

    def share(self, total: int) -> slice:
        """This rank's part of `total` things. Parts differ in length by one at most."""
        return slice(total * self.rank // self.size, total * (self.rank + 1) // self.size)

    def all_reduce(self, x: Tensor) -> Tensor:
        if self.size > 1:
            dist.all_reduce(x, group=self.handle)
        return x

    def all_gather(self, x: Tensor) -> Tensor:
        """Every rank's rows, in rank order."""
        if self.size == 1:
            return x
        gathered = x.new_empty(x.shape[0] * self.size, *x.shape[1:])
        _all_gather(gathered, x, group=self.handle)
        return gathered

    def reduce_scatter(self, x: Tensor) -> Tensor:
        """This rank's rows of the sum over all ranks."""
        if self.size == 1:
            return x
        own = x.new_empty(x.shape[0] // self.size, *x.shape[1:])
        _reduce_scatter(own, x, group=self.handle)
        return own

    def broadcast(self, x: Tensor) -> Tensor:
        if self.size > 1:
            dist.broadcast(x, group=self.handle, group_src=0)
        return x


@dataclass(frozen=True)
class Parallel:
    dp: Group = Group()
    tp: Group = Group()
    expert_parallel: bool = False

    @property
    def world(self) -> Group:
        """This rank's place among all ranks, for dividing work. Its collectives are on the host."""
        return Group(self.dp.rank * self.tp.size + self.tp.rank, self.dp.size * self.tp.size)

    def largest(self, *values: int) -> list[int]:
        """Each value's maximum over all ranks. It goes over gloo, so it waits for no GPU."""
        agreed = torch.tensor(values)
        if self.world.size > 1:
            dist.all_reduce(agreed, op=dist.ReduceOp.MAX)
        return agreed.tolist()

    def smallest(self, value: int) -> int:
        return -self.largest(-value)[0]


def join_world(size: int) -> None:
    """Meet the other ranks over gloo, through torchrun's variables."""
    started = int(os.environ.get("WORLD_SIZE", "1"))
    if started != size:
        raise ValueError(f"dp * tp is {size}, but WORLD_SIZE is {started}")
    if size > 1:
        dist.init_process_group("gloo")


def leave_world() -> None:
    if dist.is_initialized():
        dist.barrier()
        dist.destroy_process_group()


def split_world(dp: int, tp: int, expert_parallel: bool, device: torch.device) -> Parallel:
    ranks = list(range(dp * tp))
    return Parallel(
        dp=_own_group([ranks[first::tp] for first in range(tp)], device),
        tp=_own_group([ranks[first : first + tp] for first in ranks[::tp]], device),
        expert_parallel=expert_parallel,
    )


def _own_group(partition: list[list[int]], device: torch.device) -> Group:
    if len(partition[0]) == 1:
        return Group()
    backend = "nccl" if device.type == "cuda" else "gloo"
    handle, _ = dist.new_subgroups_by_enumeration(partition, backend=backend)
    assert isinstance(handle, dist.ProcessGroup)
    group = Group(dist.get_rank(handle), len(partition[0]), handle)
    # NCCL builds a communicator at its first collective, which must not fall inside a capture.
    group.all_reduce(torch.zeros(1, device=device))
    return group
