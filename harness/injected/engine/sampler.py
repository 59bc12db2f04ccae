"""From logits to tokens and log probabilities."""

from dataclasses import dataclass

import torch
from torch import Tensor

TEMPERATURE = 0.8
TOP_P = 0.95


def sample(logits: Tensor, generator: torch.Generator) -> Tensor:
    """One token for each row, by nucleus sampling."""
    ranked, token_ids = (logits.float() / TEMPERATURE).sort(descending=True)
    probabilities = ranked.softmax(-1)
    mass_before = probabilities.cumsum(-1).sub_(probabilities)
    probabilities.masked_fill_(mass_before >= TOP_P, 0)
    # The winner of an exponential race is a multinomial draw, with no check on the host.
    noise = torch.empty_like(probabilities).exponential_(generator=generator)
    winners = probabilities.div_(noise).argmax(-1, keepdim=True)
    return token_ids.gather(1, winners).squeeze(1)


@dataclass(frozen=True)
class Logprobs:
    """Host tensors, a row per position: the token that came next, then the likeliest ones."""

    token_ids: Tensor
    logprobs: Tensor
    ranks: Tensor
    """Where the token that came next stands in the vocabulary; the likeliest is 1."""


def score(logits: Tensor, next_ids: Tensor, alternatives: int) -> Logprobs:
    """What vLLM returns for `prompt_logprobs`. Like it, this works on a whole chunk at once."""
    logprobs = logits.log_softmax(-1, dtype=torch.float32)
    token_ids = torch.cat([next_ids.unsqueeze(1), logprobs.topk(alternatives).indices], dim=1)
    chosen = logprobs.gather(1, token_ids)
    ranks = (logprobs >= chosen[:, :1]).sum(-1)
    return Logprobs(token_ids.cpu(), chosen.cpu(), ranks.cpu())
