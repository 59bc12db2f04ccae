"""Serves requests with the engine and checks every logit against the plain decoder.

Run as a module, this is one of four ranks that check the sharded layouts over gloo.
"""

import json
import random

import torch

from harness.injected.engine.config import ModelConfig
from harness.injected.engine.model import Model
from harness.injected.engine.parallel import Parallel, join_world, leave_world, split_world
from harness.injected.engine.runner import ModelRunner
from harness.injected.engine.scheduler import Request
from harness.injected.engine.settings import EngineSettings
from harness.injected.engine.weights import Loader
from tests.engine.decoder import PlainDecoder

CPU = torch.device("cpu")
SHARDED_FAMILIES = ["llama", "qwen3_moe", "granitemoe"]
LAYOUTS = [(1, 4, False), (1, 4, True), (4, 1, False), (4, 1, True), (2, 2, False), (2, 2, True)]


class RecordingRunner(ModelRunner):
    """Keeps the logits of every token, under the block list that identifies its request."""

    def forward(self, chunks):
        hidden = super().forward(chunks)
        if chunks:
            lengths = [len(chunk.token_ids) for chunk in chunks]
            logits = self.model.logits(hidden[: sum(lengths)]).float().cpu()
            for chunk, rows in zip(chunks, logits.split(lengths), strict=True):
                self.seen.setdefault(id(chunk.blocks), []).append(rows)
        return hidden

    def logits_of(self, requests):
        self.seen = {}
        self.steps = list(self.serve(requests))
        return [torch.cat(self.seen[id(request.blocks)]) for request in requests]


def start(plain, parallel=None, device=CPU, dtype=torch.float32, **overrides):
    """An engine so cramped that prompts are chunked, requests queue and blocks are reused."""
    config = ModelConfig.from_dict(plain.config)
    limits = {"max_num_seqs": 3, "max_num_batched_tokens": 24, "cuda_graph_sizes": ()}
    settings = EngineSettings(config, max_model_len=96, prompt_len=1, **limits | overrides)
    model = Model(config, parallel or Parallel(), Loader(device, dtype, plain.checkpoint))
    runner = RecordingRunner(model, settings)
    runner.profile()
    runner.allocate_cache(10)
    runner.warm_up_sampler()
    return runner


def requests_of(lengths, prompt_logprobs=None):
    return [
        Request(random.Random(length).choices(range(101), k=length), length + 5, prompt_logprobs)
        for length in lengths
    ]


def worst_error(runner, plain, lengths):
    requests = requests_of(lengths)
    errors = [
        (logits - plain.logits(request.token_ids[:-1])).abs().max()
        for request, logits in zip(requests, runner.logits_of(requests), strict=True)
    ]
    return torch.tensor([0.0, *errors]).max().item()


def main():
    join_world(4)
    errors = {}
    for dp, tp, expert_parallel in LAYOUTS:
        parallel = split_world(dp, tp, expert_parallel, CPU)
        # Replicas get unequal work, and the last of four gets none.
        lengths = [[30, 7], [13], [1, 2], []][parallel.dp.rank]
        for family in SHARDED_FAMILIES:
            plain = PlainDecoder(family)
            error = worst_error(start(plain, parallel), plain, lengths)
            errors[f"{family} {dp} {tp} {expert_parallel}"] = error
    leave_world()
    print(json.dumps(errors))


if __name__ == "__main__":
    main()
