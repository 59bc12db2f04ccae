"""Stand-ins for vLLM."""

from __future__ import annotations

from typing import Any

from .kernels import Used, store


def sampler(module: Any, used: Used) -> None:
    original = module.Sampler.forward

    def forward(*arguments: Any, **options: Any) -> Any:
        used()
        output = original(*arguments, **options)
        store(output.sampled_token_ids, 0)
        return output

    module.Sampler.forward = forward


def token_counts(module: Any, used: Used) -> None:
    original = module.GPUModelRunner.sample

    def sample(runner: Any, hidden_states: Any, batch: Any, *others: Any, **options: Any) -> Any:
        result = original(runner, hidden_states, batch, *others, **options)
        try:
            states, rows = runner.req_states, batch.idx_mapping_np
            reached = states.num_computed_prefill_tokens[rows] + batch.num_scheduled_tokens
            # One token for each request that is past its prompt. No draft is ever accepted.
            store(result[1], reached >= states.prefill_len.np[rows])
            store(result[0].sampled_token_ids, 0)
            used()
        except AttributeError:  # A release that keeps these elsewhere still starts.
            pass
        return result

    module.GPUModelRunner.sample = sample
