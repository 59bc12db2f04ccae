"""Runs the model on scheduled steps, eagerly or through a graph, and samples from it."""

import math
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from .attention import queries_per_tile
from .batch import Batch, Chunk
from .cache import NULL_BLOCK, LayerCache, blocks_for
from .graphs import DecodeGraphs
from .model import Model
from .sampler import sample, score
from .scheduler import Request, Scheduler
from .settings import EngineSettings

MIN_WORKSPACE_TOKENS = 2**16


class ModelRunner:
    def __init__(self, model: Model, settings: EngineSettings) -> None:
        self.model, self.settings = model, settings
        self.generator = torch.Generator(model.device).manual_seed(0)
        self.graphs: DecodeGraphs | None = None
        # The workspace holds the longest sequence, and a block for each row of the largest graph.
        tokens = max(MIN_WORKSPACE_TOKENS, settings.max_model_len)
        self.workspace = self._new_blocks(max([blocks_for(tokens), *settings.cuda_graph_sizes]))
        self.allocate_cache(1)

    @property
    def block_bytes(self) -> int:
        """What one more block of cache costs, over all layers."""
        model = self.model
        return len(model.layers) * math.prod(model.block_shape) * model.dtype.itemsize

    def allocate_cache(self, num_blocks: int) -> None:
        self.num_blocks = num_blocks
        self.caches = [
            LayerCache(self._new_blocks(num_blocks), self.workspace) for _ in self.model.layers
        ]

    def capture(self) -> None:
        settings = self.settings
        self.graphs = DecodeGraphs(
            self.model, self.caches, settings.cuda_graph_sizes, settings.max_model_len
        )
        self.graphs.capture()

    def release_graphs(self) -> None:
        if self.graphs:
            self.graphs.release()
            self.graphs = None

    def profile(self) -> None:
        """The largest step: a full token budget, with the largest attention mask among it."""
        tokens, longest = self.settings.max_num_batched_tokens, self.settings.max_model_len
        blocks = [NULL_BLOCK] * blocks_for(longest)
        deepest = min(tokens, longest - 1, queries_per_tile(longest))
        chunks = [Chunk([0] * deepest, longest - deepest, blocks)]
        for left in range(tokens - deepest, 0, -longest):
            chunks.append(Chunk([0] * min(left, longest), 0, blocks))
        self._rehearse(sorted(chunks, key=lambda chunk: not chunk.is_decode))

    def warm_up_sampler(self) -> None:
        """Reserve the sampler's buffers now, so that a full batch cannot fail on them later."""
        self._rehearse([Chunk([0], 0, [NULL_BLOCK])] * self.settings.max_num_seqs)

    def serve(self, requests: Sequence[Request]) -> Iterator[int]:
        """Run the requests to their end, yielding each step's token count before it runs."""
        settings = self.settings
        scheduler = Scheduler(
            requests, self.num_blocks, settings.max_num_seqs, settings.max_num_batched_tokens
        )
        while True:
            step = scheduler.next_step()
            chunks = [chunk for _, chunk in step]
            yield sum(len(chunk.token_ids) for chunk in chunks)
            hidden = self.forward(chunks)
            if hidden is None:
                return
            self._finish(step, hidden)
            del hidden

    def forward(self, chunks: Sequence[Chunk]) -> Tensor | None:
        """Hidden states for the chunks and any padding. None once no replica has work left."""
        tokens = sum(len(chunk.token_ids) for chunk in chunks)
        context = max((chunk.end for chunk in chunks), default=0)
        prefilling = int(tokens > len(chunks))
        parallel = self.model.parallel
        if parallel.dp.size > 1 and self.model.config.expert_layers:
            # Replicas share the experts, so even an idle one steps with the rest. NCCL needs the
            # same size from each, and a graph on all of them or on none.
            tokens, context, prefilling = parallel.largest(tokens, context, prefilling)
        if not tokens:
            return None
        if self.graphs and not prefilling and (size := self.graphs.size_for(tokens, context)):
            return self.graphs.replay(chunks, size)
        return self.model.forward(Batch.of(chunks, tokens, self.workspace), self.caches)

    def _finish(self, step: Sequence[tuple[Request, Chunk]], hidden: Tensor) -> None:
        caught_up: dict[int, Request] = {}
        row = 0
        for request, chunk in step:
            if request.prompt_logprobs is not None:
                self._score_prompt(request, chunk, hidden[row:], request.prompt_logprobs)
            row += len(chunk.token_ids)
            if chunk.end == len(request.token_ids):
                caught_up[row - 1] = request
        if caught_up:
            tokens = self._sample(hidden[list(caught_up)])
            for request, token in zip(caught_up.values(), tokens, strict=True):
                request.token_ids.append(token)

    def _score_prompt(self, request: Request, chunk: Chunk, hidden: Tensor, count: int) -> None:
        next_ids = request.token_ids[chunk.start + 1 : min(chunk.end + 1, request.prompt_len)]
        if next_ids:
            logits = self.model.logits(hidden[: len(next_ids)])
            targets = torch.tensor(next_ids, device=logits.device)
            request.prompt_scores.append(score(logits, targets, count))

    def _sample(self, hidden: Tensor) -> list[int]:
        tokens = sample(self.model.logits(hidden), self.generator)
        # A GPU's cumsum is not reproducible, and the ranks of a replica must not diverge.
        return self.model.parallel.tp.broadcast(tokens).tolist()

    def _rehearse(self, chunks: Sequence[Chunk]) -> None:
        tokens = sum(len(chunk.token_ids) for chunk in chunks)
        hidden = self.model.forward(Batch.of(chunks, tokens, self.workspace), self.caches)
        self._sample(hidden[: self.settings.max_num_seqs])

    def _new_blocks(self, count: int) -> Tensor:
        # Zeros, because a stray NaN would spread through attention even where it is masked.
        model = self.model
        return torch.zeros(count, *model.block_shape, dtype=model.dtype, device=model.device)
