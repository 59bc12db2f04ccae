"""One step's input: what the scheduler chose, and the same as tensors.

Shapes come from numbers that the host already knows. Nothing is read back from the device.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from .cache import BLOCK_SIZE, NULL_BLOCK, blocks_for


@dataclass(frozen=True)
class Chunk:
    """Consecutive tokens of one sequence, whose first `start` tokens are in the cache already."""

    token_ids: Sequence[int]
    start: int
    blocks: Sequence[int]

    @property
    def end(self) -> int:
        return self.start + len(self.token_ids)

    @property
    def is_decode(self) -> bool:
        return len(self.token_ids) == 1


@dataclass(frozen=True)
class Decodes:
    """Rows of a batch with one token per sequence, which attend in a single call."""

    rows: slice
    block_ids: Tensor
    mask: Tensor

    @classmethod
    def over(cls, rows: slice, table: Tensor, positions: Tensor, dtype: torch.dtype) -> "Decodes":
        keys = torch.arange(table.shape[1] * BLOCK_SIZE, device=table.device)
        unwritten = keys > positions[rows].view(-1, 1, 1, 1)
        mask = torch.zeros_like(unwritten, dtype=dtype).masked_fill_(unwritten, -torch.inf)
        return cls(rows, table.flatten(), mask)


@dataclass(frozen=True)
class Prefill:
    """Rows of a batch that are one chunk of a prompt."""

    rows: slice
    start: int
    block_ids: Tensor


@dataclass(frozen=True)
class Batch:
    """Decodes come first, then prefills, then any padding."""

    token_ids: Tensor
    positions: Tensor
    slots: Tensor
    decodes: Sequence[Decodes] = ()
    prefills: Sequence[Prefill] = ()

    @classmethod
    def of(cls, chunks: Sequence[Chunk], size: int, workspace: Tensor) -> "Batch":
        """Lay out `size` tokens, so that no attention call reads more than the workspace holds."""
        device = workspace.device
        token_ids, positions, slots = token_table(chunks, size).to(device)
        singles = [chunk for chunk in chunks if chunk.is_decode]
        decodes = []
        for rows, width in _decode_groups(singles, len(workspace)):
            table = block_table(singles[rows], rows.stop - rows.start, width).to(device)
            decodes.append(Decodes.over(rows, table, positions, workspace.dtype))
        prefills = []
        row = len(singles)
        for chunk in chunks[len(singles) :]:
            rows = slice(row, row + len(chunk.token_ids))
            block_ids = torch.tensor(chunk.blocks[: blocks_for(chunk.end)], device=device)
            prefills.append(Prefill(rows, chunk.start, block_ids))
            row = rows.stop
        return cls(token_ids, positions, slots, decodes, prefills)


def token_table(chunks: Sequence[Chunk], size: int) -> Tensor:
    """Token ids, positions and cache slots, as the three rows of a host tensor `size` wide."""
    tokens = [
        (token, position, chunk.blocks[position // BLOCK_SIZE] * BLOCK_SIZE + position % BLOCK_SIZE)
        for chunk in chunks
        for position, token in enumerate(chunk.token_ids, chunk.start)
    ]
    padding = [(0, 0, NULL_BLOCK * BLOCK_SIZE)] * (size - len(tokens))
    return torch.tensor(tokens + padding).T.contiguous()


def block_table(chunks: Sequence[Chunk], height: int, width: int) -> Tensor:
    """Each sequence's first `width` blocks, as a host tensor padded with the null block."""
    table = torch.full((height, width), NULL_BLOCK)
    for row, chunk in enumerate(chunks):
        blocks = chunk.blocks[:width]
        table[row, : len(blocks)] = torch.tensor(blocks)
    return table


def _decode_groups(chunks: Sequence[Chunk], capacity: int) -> Iterator[tuple[slice, int]]:
    """Runs of rows whose block table has at most `capacity` entries, each with its width."""
    first = width = 0
    for row, chunk in enumerate(chunks):
        needed = blocks_for(chunk.end)
        if (row + 1 - first) * max(width, needed) > capacity:
            yield slice(first, row), width
            first, width = row, 0
        width = max(width, needed)
    if chunks:
        yield slice(first, len(chunks)), width
