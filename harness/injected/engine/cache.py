"""The paged KV cache."""

from dataclasses import dataclass

import torch
from torch import Tensor

BLOCK_SIZE = 16
NULL_BLOCK = 0
"""Padding tokens write to this block and padded block tables point at it. No request owns it."""


def blocks_for(tokens: int) -> int:
    return -(-tokens // BLOCK_SIZE)


@dataclass(frozen=True)
class LayerCache:
    """One layer's blocks, shaped [block, token, key heads then value heads, head_dim].

    Stock PyTorch has no paged attention kernel, so a sequence's blocks are copied side by side
    before attention reads them. The copy goes to a fixed workspace that all layers share: reading
    the cache allocates nothing, however long or many the sequences are.
    """

    blocks: Tensor
    workspace: Tensor

    def write(self, slots: Tensor, kv: Tensor) -> None:
        self.blocks.flatten(0, 1).index_copy_(0, slots, kv)

    def read(self, block_ids: Tensor) -> Tensor:
        """The named blocks, valid until any layer's next read."""
        return torch.index_select(self.blocks, 0, block_ids, out=self.workspace[: len(block_ids)])
