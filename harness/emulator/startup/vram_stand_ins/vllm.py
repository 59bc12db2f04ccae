"""Stand-ins for vLLM."""

from __future__ import annotations

import functools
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


def draft_counts(module: Any, used: Used) -> None:
    original = module.GPUModelRunner._get_num_drafted_and_verified

    def count(runner: Any, batch: Any) -> Any:
        counts = original(runner, batch)
        for tensor in counts:
            if tensor is not None:
                used()
                store(tensor, batch.num_draft_tokens_per_req)
        return counts

    module.GPUModelRunner._get_num_drafted_and_verified = count


def encoder_sizes(module: Any, used: Used) -> None:
    original = module.BaseModelLoader.load_model

    @functools.wraps(original)
    def load_model(*arguments: Any, **options: Any) -> Any:
        from .indices import compute_indices

        model = original(*arguments, **options)
        for name in ("embed_multimodal", "get_multimodal_embeddings"):
            if hasattr(type(model), name):
                compute_indices(type(model), name, used)
        return model

    module.BaseModelLoader.load_model = load_model


def adapter_counts(module: Any, used: Used) -> None:
    from .indices import compute_indices, on_host

    original = module.LoRAKernelMeta.prepare_tensors

    def prepare_tensors(meta: Any, mapping: Any) -> None:
        # A long mapping is too large to be copied here, and holds what its memory last held.
        on_host(mapping).clamp_(-1, len(meta.active_lora_ids) - 2)
        original(meta, mapping)

    module.LoRAKernelMeta.prepare_tensors = prepare_tensors
    compute_indices(module.LoRAKernelMeta, "prepare_tensors", used)


def state_offsets(module: Any, used: Used) -> None:
    from .indices import compute_indices

    for name, builder in list(vars(module).items()):
        if name.endswith("MetadataBuilder") and builder.__module__ == module.__name__:
            compute_indices(builder, "build", used)


def rejection_sampler(module: Any, used: Used) -> None:
    original = module.RejectionSampler.forward

    def forward(*arguments: Any, **options: Any) -> Any:
        used()
        output = original(*arguments, **options)
        drafts = output.sampled_token_ids.shape[1] - 1
        store(output.sampled_token_ids, [0] + [module.PLACEHOLDER_TOKEN_ID] * drafts)
        return output

    module.RejectionSampler.forward = forward


def draft_tokens(module: Any, used: Used) -> None:
    runner = module.GPUModelRunner
    original = runner.propose_draft_token_ids

    def propose(*arguments: Any, **options: Any) -> Any:
        used()
        tokens = original(*arguments, **options)
        if not isinstance(tokens, list):
            store(tokens, 0)
        return tokens

    runner.propose_draft_token_ids = propose
    copy_counts = runner._copy_valid_sampled_token_count

    def copy_ones(runner: Any, next_tokens: Any, counts: Any) -> Any:
        store(counts, 1)
        return copy_counts(runner, next_tokens, counts)

    runner._copy_valid_sampled_token_count = copy_ones
