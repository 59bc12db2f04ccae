"""Starts vLLM twice, with the clean-up between that its users usually write."""

import gc
import sys

import torch
import vllm


def start() -> vllm.LLM:
    return vllm.LLM(
        sys.argv[1],
        load_format="dummy",
        skip_tokenizer_init=True,
        enforce_eager=True,
        gpu_memory_utilization=0.7,
        max_model_len=1024,
        max_num_seqs=8,
    )


if __name__ == "__main__":
    llm = start()
    del llm
    gc.collect()
    torch.cuda.empty_cache()
    llm = start()
