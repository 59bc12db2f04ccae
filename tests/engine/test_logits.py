"""The engine computes what a plain forward pass does, however the work is cut up."""

import json

import pytest
import torch

from harness.injected.engine import attention, feedforward, runner, sampler
from tests.engine.decoder import FAMILIES, PlainDecoder
from tests.engine.launching import run_ranks
from tests.engine.serving import LAYOUTS, SHARDED_FAMILIES, requests_of, start, worst_error

pytestmark = pytest.mark.slow

LENGTHS = [70, 1, 17, 32, 5, 25, 49]
TOLERANCE = 1e-4


@pytest.mark.parametrize("family", FAMILIES)
def test_chunked_prefill_and_paged_decode_equal_a_full_forward(family):
    plain = PlainDecoder(family)
    engine = start(plain)
    assert worst_error(engine, plain, LENGTHS) < TOLERANCE
    assert max(engine.steps) == engine.settings.max_num_batched_tokens
    assert sum(engine.steps) == sum(length + 4 for length in LENGTHS)


def test_tiling_for_small_workspaces_changes_nothing(monkeypatch):
    monkeypatch.setattr(attention, "MAX_MASK_ELEMENTS", 300)
    monkeypatch.setattr(feedforward, "MAX_EXPERT_ACTIVATIONS", 3000)
    monkeypatch.setattr(runner, "MIN_WORKSPACE_TOKENS", 1)
    plain = PlainDecoder("mixtral")
    assert worst_error(start(plain), plain, LENGTHS) < TOLERANCE


@pytest.mark.parametrize("alternatives", [0, 3])
def test_prompt_logprobs_cover_every_prompt_token_but_the_first(alternatives):
    plain = PlainDecoder("llama")
    requests = requests_of([49, 2, 30], alternatives)
    start(plain).logits_of(requests)
    for request in requests:
        prompt = request.token_ids[: request.prompt_len]
        expected = plain.logits(prompt[:-1]).log_softmax(-1)
        token_ids, logprobs, ranks = (
            torch.cat([getattr(scores, field) for scores in request.prompt_scores])
            for field in ("token_ids", "logprobs", "ranks")
        )
        order = expected.argsort(descending=True)
        assert token_ids[:, 0].tolist() == prompt[1:]
        assert torch.equal(token_ids[:, 1:], order[:, :alternatives])
        assert torch.equal(order.gather(1, ranks[:, None] - 1), token_ids[:, :1])
        torch.testing.assert_close(logprobs, expected.gather(1, token_ids), atol=TOLERANCE, rtol=0)


def test_sampling_follows_the_distribution_within_the_nucleus():
    probabilities = torch.tensor([0.01, 0.3, 0.6, 0.02, 0.07])
    logits = (probabilities.log() * sampler.TEMPERATURE).expand(20_000, -1)
    tokens = sampler.sample(logits, torch.Generator().manual_seed(0))
    shares = tokens.bincount(minlength=5) / len(tokens)
    assert shares[0] == shares[3] == 0
    assert shares.tolist() == pytest.approx([0, 0.3 / 0.97, 0.6 / 0.97, 0, 0.07 / 0.97], abs=0.01)


def test_sharded_logits_equal_unsharded_ones():
    for rank in run_ranks(4, ["-m", "tests.engine.serving"]):
        assert rank.returncode == 0, rank.stderr
        errors = json.loads(rank.stdout.splitlines()[-1])
        assert len(errors) == len(LAYOUTS) * len(SHARDED_FAMILIES)
        assert {case: error for case, error in errors.items() if not error < TOLERANCE} == {}


@pytest.mark.real_gpu
@pytest.mark.parametrize("family", ["qwen3", "granitemoe"])
def test_graph_replay_gives_the_eager_logits(family):
    if not torch.cuda.is_available():
        pytest.skip("needs an NVIDIA GPU: only there do captured kernels compute values")
    plain, device = PlainDecoder(family), torch.device("cuda", 0)
    # A chunk of 64 + 1 tokens ends on the attention kernel's special path for a lone query.
    eager = start(plain, device=device, max_num_batched_tokens=65)
    assert worst_error(eager, plain, LENGTHS) < 1e-3

    engine = start(plain, device=device, cuda_graph_sizes=(1, 2, 4))
    engine.capture()
    engine.graphs.hidden.zero_()
    assert worst_error(engine, plain, LENGTHS) < 1e-3
    assert engine.graphs.hidden.any(dim=1).all(), "the padded graph of size 4 never ran"
    engine.release_graphs()


@pytest.mark.real_gpu
def test_half_precision_kernels_agree_with_the_plain_forward():
    if not torch.cuda.is_available():
        pytest.skip("needs an NVIDIA GPU: FlashAttention takes over in half precision only there")
    plain = PlainDecoder("qwen3")
    engine = start(plain, None, torch.device("cuda", 0), torch.float16, cuda_graph_sizes=(1, 2, 4))
    engine.capture()
    assert worst_error(engine, plain, LENGTHS) < 0.05
    engine.release_graphs()
