"""Allocates one rank's shard of each parameter and fills it from a checkpoint."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

ALL = slice(None)

Checkpoint = Callable[[Tensor, str, tuple[slice, ...]], None]
"""Called with a tensor, a name and an index: fills the tensor with that part of that parameter."""


def random_checkpoint(into: Tensor, name: str, index: tuple[slice, ...]) -> None:
    """Random values, drawn in place. Ranks that hold the same shard draw the same values."""
    if name.endswith("norm.weight"):
        into.fill_(1)
        return
    generator = torch.Generator(into.device).manual_seed(zlib.crc32(f"{name}{index}".encode()))
    into.normal_(std=0.02, generator=generator)


def length(part: slice) -> int:
    return int(part.stop - part.start)


@dataclass(frozen=True)
class Linear:
    weight: Tensor
    bias: Tensor | None = None

    def __call__(self, x: Tensor) -> Tensor:
        return F.linear(x, self.weight, self.bias)


@dataclass(frozen=True)
class RMSNorm:
    weight: Tensor
    eps: float

    def __call__(self, x: Tensor) -> Tensor:
        return F.rms_norm(x, self.weight.shape, self.weight, self.eps)


@dataclass(frozen=True)
class Loader:
    device: torch.device
    dtype: torch.dtype
    fill: Checkpoint = random_checkpoint

    def empty(self, *shape: int) -> Tensor:
        return torch.empty(shape, dtype=self.dtype, device=self.device)

    def load(self, name: str, shape: tuple[int, ...], *index: slice) -> Tensor:
        tensor = self.empty(*shape)
        self.fill(tensor, name, index)
        return tensor

    def norm(self, name: str, size: int, eps: float) -> RMSNorm:
        return RMSNorm(self.load(f"{name}.weight", (size,)), eps)

    def column_parallel(self, outputs: dict[str, slice], inputs: int, bias: bool) -> Linear:
        """Some outputs of each of several projections, fused into one matrix."""
        lengths = [length(part) for part in outputs.values()]

        def fuse(kind: str, *shape: int) -> Tensor:
            fused = self.empty(sum(lengths), *shape)
            for into, (name, part) in zip(fused.split(lengths), outputs.items(), strict=True):
                self.fill(into, f"{name}.{kind}", (part,))
            return fused

        return Linear(fuse("weight", inputs), fuse("bias") if bias else None)

    def row_parallel(self, name: str, outputs: int, inputs: slice, bias: bool) -> Linear:
        """Some inputs of a projection. Ranks sum their results, so only the first adds the bias."""
        return Linear(
            self.load(f"{name}.weight", (outputs, length(inputs)), ALL, inputs),
            self.load(f"{name}.bias", (outputs,)) if bias and inputs.start == 0 else None,
        )
