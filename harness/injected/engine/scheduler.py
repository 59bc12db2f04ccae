"""Continuous batching: which tokens of which requests make up the next step."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field

from .batch import Chunk
from .cache import NULL_BLOCK, blocks_for
from .sampler import Logprobs


@dataclass
class Request:
    token_ids: list[int]
    """The prompt, and then each token as it is sampled."""
    final_len: int
    """The request ends at this length. Random weights have no meaningful stop token."""
    prompt_logprobs: int | None = None

    prompt_len: int = field(init=False)
    scheduled: int = 0
    blocks: list[int] = field(default_factory=list)
    prompt_scores: list[Logprobs] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.prompt_len = len(self.token_ids)

    def take(self, limit: int) -> Chunk:
        """The next tokens that are not yet in the cache, `limit` at most."""
        start = self.scheduled
        chunk = Chunk(self.token_ids[start : start + limit], start, self.blocks)
        self.scheduled = chunk.end
        return chunk


class Scheduler:
    """First come, first served, with prompts cut into chunks that fit the token budget.

    A request gets all its blocks on admission, so none is ever preempted.
    """

    def __init__(
        self, requests: Iterable[Request], num_blocks: int, max_seqs: int, max_tokens: int
    ) -> None:
        self.waiting = deque(requests)
        self.running: list[Request] = []
        self.free_blocks = deque(range(NULL_BLOCK + 1, num_blocks))
        self.max_seqs, self.max_tokens = max_seqs, max_tokens

    def next_step(self) -> list[tuple[Request, Chunk]]:
        """Decodes first, as a batch lays them out. Empty once every request has finished."""
        self._retire()
        step: list[tuple[Request, Chunk]] = []
        budget = self.max_tokens
        while budget and (len(step) < len(self.running) or self._admit()):
            request = self.running[len(step)]
            chunk = request.take(budget)
            budget -= len(chunk.token_ids)
            step.append((request, chunk))
        if self.waiting and not step:
            raise ValueError(f"a request of {self.waiting[0].final_len} tokens outgrows the cache")
        return sorted(step, key=lambda entry: not entry[1].is_decode)

    def _retire(self) -> None:
        unfinished = []
        for request in self.running:
            if len(request.token_ids) < request.final_len:
                unfinished.append(request)
            else:
                self.free_blocks.extend(request.blocks)
        self.running = unfinished

    def _admit(self) -> bool:
        if not self.waiting or len(self.running) == self.max_seqs:
            return False
        needed = blocks_for(self.waiting[0].final_len)
        if needed > len(self.free_blocks):
            return False
        request = self.waiting.popleft()
        request.blocks = [self.free_blocks.popleft() for _ in range(needed)]
        self.running.append(request)
        return True
