"""Decode steps as CUDA graphs: one of the whole model for each size, all in one memory pool."""

import gc
from collections.abc import Sequence

import torch
from torch import Tensor

from . import marks
from .batch import Batch, Chunk, Decodes, block_table, token_table
from .cache import BLOCK_SIZE, NULL_BLOCK, LayerCache, blocks_for
from .model import Model

MAX_CONTEXT = 8192
"""A graph attends to its whole block table, padding included, so a wider one slows every step."""


class DecodeGraphs:
    def __init__(
        self, model: Model, caches: Sequence[LayerCache], sizes: Sequence[int], max_model_len: int
    ) -> None:
        self.model, self.caches = model, caches
        capacity = len(caches[0].workspace)
        widest = blocks_for(min(max_model_len, MAX_CONTEXT))
        self.widths = {size: min(widest, capacity // size) for size in sorted(sizes)}
        self.graphs: dict[int, torch.cuda.CUDAGraph] = {}

        # Graphs hold addresses, so they all read and write the front of the same buffers.
        largest, device = max(sizes), model.device
        self.tokens = token_table([], largest).to(device)
        self.blocks = torch.full((capacity,), NULL_BLOCK, device=device)
        self.hidden = torch.empty(
            largest, model.config.hidden_size, dtype=model.dtype, device=device
        )

    def capture(self) -> None:
        """Largest first, so that each graph can reuse the pool's blocks from the one before."""
        pool = torch.cuda.graph_pool_handle()
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        # Up to torch 2.8 each capture starts a full collection, which skips frozen objects.
        gc.freeze()
        try:
            for size in reversed(self.widths):
                with marks.graph(size), torch.cuda.stream(stream):
                    # Kernels, connections and this stream's workspace are set up on first use.
                    self.model.warm_up(self._batch(size), self.caches)
                    self.graphs[size] = graph = torch.cuda.CUDAGraph()
                    # NCCL's watchdog thread polls events, which the global mode would forbid.
                    with torch.cuda.graph(graph, pool, stream, capture_error_mode="thread_local"):
                        self.hidden[:size] = self.model.forward(self._batch(size), self.caches)
        finally:
            gc.unfreeze()
        torch.cuda.current_stream().wait_stream(stream)

    def size_for(self, tokens: int, context: int) -> int | None:
        """The smallest graph that holds this many sequences of this length, if any does."""
        for size, width in self.widths.items():
            if size >= tokens and width * BLOCK_SIZE >= context:
                return size
        return None

    def replay(self, chunks: Sequence[Chunk], size: int) -> Tensor:
        """Hidden states, valid until the next replay."""
        self.tokens[:, :size].copy_(token_table(chunks, size))
        self._table(size).copy_(block_table(chunks, size, self.widths[size]))
        self.graphs[size].replay()
        return self.hidden[:size]

    def release(self) -> None:
        while self.graphs:
            self.graphs.popitem()[1].reset()

    def _table(self, size: int) -> Tensor:
        return self.blocks[: size * self.widths[size]].view(size, -1)

    def _batch(self, size: int) -> Batch:
        token_ids, positions, slots = self.tokens[:, :size]
        decodes = Decodes.over(slice(0, size), self._table(size), positions, self.model.dtype)
        return Batch(token_ids, positions, slots, [decodes])
