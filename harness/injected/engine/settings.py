"""The engine's command line. Names and defaults follow vLLM 0.9.1's offline `LLM` class."""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from .config import ModelConfig

DTYPES = {"bfloat16": torch.bfloat16, "float16": torch.float16, "float32": torch.float32}
DEFAULT_GRAPH_SIZES = (1, 2, 4, *range(8, 513, 8))
DEFAULT_PROMPT_LEN = 128


@dataclass(frozen=True)
class EngineSettings:
    model: ModelConfig
    max_model_len: int
    dp: int = 1
    tp: int = 1
    expert_parallel: bool = False
    dtype: str = "auto"
    cuda_graph_sizes: tuple[int, ...] = DEFAULT_GRAPH_SIZES
    gpu_memory_utilization: float = 0.9
    max_num_seqs: int = 256
    max_num_batched_tokens: int = 8192
    num_prompts: int = 4
    rounds: int = 1
    prompt_len: int = DEFAULT_PROMPT_LEN
    output_len: int = 8
    prompt_logprobs: int | None = None

    def __post_init__(self) -> None:
        if not 0 < self.gpu_memory_utilization <= 1:
            raise ValueError("gpu_memory_utilization must be above 0 and at most 1")
        if self.max_num_batched_tokens < self.max_num_seqs:
            raise ValueError(
                f"max_num_batched_tokens ({self.max_num_batched_tokens}) is below max_num_seqs "
                f"({self.max_num_seqs}), so a step could not hold one token of each sequence"
            )
        if self.prompt_len >= self.max_model_len:
            raise ValueError(
                f"prompt_len ({self.prompt_len}) leaves no room for an output token within "
                f"max_model_len ({self.max_model_len})"
            )
        if not 0 <= (self.prompt_logprobs or 0) <= self.model.vocab_size:
            raise ValueError(f"prompt_logprobs must be from 0 to {self.model.vocab_size}")

    def torch_dtype(self, capability: tuple[int, int]) -> torch.dtype:
        """The dtype to run in, on a GPU of this compute capability."""
        has_bfloat16 = capability >= (8, 0)
        if self.dtype == "auto":
            use_bfloat16 = has_bfloat16 and self.model.dtype != "float16"
            return torch.bfloat16 if use_bfloat16 else torch.float16
        if self.dtype == "bfloat16" and not has_bfloat16:
            raise ValueError("bfloat16 needs compute capability 8.0; use float16 on this GPU")
        return DTYPES[self.dtype]


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not a positive integer")
    return int(text)


def sizes(text: str) -> tuple[int, ...]:
    return () if text == "eager" else tuple(positive(size) for size in text.split(","))


def parse_settings(arguments: Sequence[str] | None = None) -> EngineSettings:
    parser = argparse.ArgumentParser(
        description="Run one rank of the reference engine.", argument_default=argparse.SUPPRESS
    )
    add = parser.add_argument
    add("--model", type=Path, required=True, help="a folder with a config.json")
    add("--dp", type=positive, help="data-parallel replicas")
    add("--tp", type=positive, help="tensor-parallel ranks in each replica")
    add("--expert-parallel", action="store_true", help="give each rank whole experts")
    add("--dtype", choices=["auto", *DTYPES])
    add("--cuda-graph-sizes", type=sizes, help="token counts such as 1,2,4, or eager")
    add("--max-cuda-graph-size", type=int, help="drop the sizes above this one")
    add("--gpu-memory-utilization", type=float, help="this engine's share of each GPU")
    add("--max-num-seqs", type=positive, help="sequences in one step, at most")
    add("--max-model-len", type=positive, help="tokens in one sequence, at most")
    add("--max-num-batched-tokens", type=positive, help="tokens in one step, at most")
    add("--num-prompts", type=int, help="requests, dealt out among the replicas")
    add("--prompt-len", type=positive, help="tokens in each prompt")
    add("--output-len", type=positive, help="tokens to generate for each prompt")
    add("--rounds", type=positive, help="times to send the requests")
    add("--prompt-logprobs", type=int, help="alternatives to score at each prompt position")
    given = vars(parser.parse_args(arguments))

    asked = given.get("cuda_graph_sizes", DEFAULT_GRAPH_SIZES)
    largest = given.pop("max_cuda_graph_size", float("inf"))
    given["cuda_graph_sizes"] = tuple(sorted({size for size in asked if size <= largest}))
    try:
        given["model"] = ModelConfig.read(given["model"])
        max_model_len = given.setdefault("max_model_len", given["model"].max_positions)
        given.setdefault("prompt_len", min(DEFAULT_PROMPT_LEN, max(1, max_model_len // 2)))
        given.setdefault(
            "max_num_seqs",
            min(
                EngineSettings.max_num_seqs,
                given.get("max_num_batched_tokens", EngineSettings.max_num_seqs),
            ),
        )
        return EngineSettings(**given)
    except (OSError, ValueError) as error:
        parser.error(str(error))
