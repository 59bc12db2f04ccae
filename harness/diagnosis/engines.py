"""How each engine shows in a log, and what it calls its settings. A new engine is one entry.

Advice names a setting by its key, and leaves out a cure whose setting the engine lacks:

share        the part of the GPU that the engine plans to fill
cache_bytes  the KV cache's size, which overrides the share
cap          the most tokens that the KV cache may have, where the share allows more
seqs         the most sequences in one step
tokens       the most tokens in one step
length       the most tokens in one sequence
tp           the number of GPUs that split the weights
graphs       the largest CUDA graph; also prefill_graphs, decode_graphs and piecewise_graphs
caution      how much of the KV cache the scheduler keeps for running sequences to grow into
all_reduce   the switch that leaves the all-reduce to NCCL
kv_dtype     the KV cache's type
states       the room for Mamba states
host         the buffers in host memory
logprobs     what a request sets to get its prompt's log-probabilities
estimate     the variable that charges an estimate for the graphs to the budget
"""

import re
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Engine:
    title: str
    flags: dict[str, str]
    #: A pattern for its log, in lower case and without white space.
    marks: str = ""
    #: Whether it runs its largest batch first, and gives the KV cache what that leaves. The
    #: advice in `sglang` is for an engine that does not.
    profiles: bool = True


# Where the marks of several are found, the first wins: each borrows code from those below it.
ENGINES = {
    "sglang": Engine(
        "SGLang",
        {
            "share": "--mem-fraction-static",
            "seqs": "--max-running-requests",
            "tokens": "--chunked-prefill-size",
            "length": "--context-length",
            "tp": "--tp-size",
            "graphs": "--cuda-graph-max-bs (--cuda-graph-max-bs-decode in newer releases)",
            "prefill_graphs": "--cuda-graph-max-bs-prefill",
            "decode_graphs": "--cuda-graph-max-bs-decode",
            "piecewise_graphs": "--piecewise-cuda-graph-max-tokens",
            "cap": "--max-total-tokens",
            "caution": "--schedule-conservativeness",
            "all_reduce": "--disable-custom-all-reduce",
            "kv_dtype": "--kv-cache-dtype",
            "states": "--mamba-full-memory-ratio or --max-mamba-cache-size",
            "host": "--hicache-size, --hicache-ratio or --cpu-offload-gb",
            "logprobs": "return_logprob",
        },
        r"sglang[/.](?:srt|launch_server)|mem.fraction.static|availmem=|max.running.requests"
        r"|:\d\d(?:[dp]p\d+)?tp\d+(?:[ep]p\d+)?\]|schedulerhitanexception|hierarchicalcache"
        r"|trytoloweryourbatchsize|capacityisunbalanced|capture\w{0,9}cudagraphfailed"
        r"|mamba.full.memory|forprefillrunner|allow-auto-truncate",
        profiles=False,
    ),
    "tgi": Engine(
        "Text Generation Inference",
        {
            "share": "--cuda-memory-fraction",
            "tokens": "--max-batch-prefill-tokens",
            "length": "--max-total-tokens",
            "tp": "--num-shard",
            "graphs": "--cuda-graphs",
        },
        r"text_generation_(?:server|launcher|router)|max-batch-prefill-tokens",
    ),
    "vllm": Engine(
        "vLLM",
        {
            "share": "--gpu-memory-utilization",
            "cache_bytes": "--kv-cache-memory-bytes",
            "seqs": "--max-num-seqs",
            "tokens": "--max-num-batched-tokens",
            "length": "--max-model-len",
            "tp": "--tensor-parallel-size",
            "graphs": "--max-cudagraph-capture-size",
            "kv_dtype": "--kv-cache-dtype",
            "host": "--swap-space, --cpu-offload-gb or --kv-offloading-size",
            "logprobs": "prompt_logprobs",
            "estimate": "VLLM_MEMORY_PROFILER_ESTIMATE_CUDAGRAPHS",
        },
        r"vllm/\w+[/.]|vllm\]|\((?:enginecore|vllmworker|worker_[dtp]p)|gpu.?memory.?utilization"
        r"|max_num_seqs|cumem_allocator|errorinmemoryprofiling|toolargeswapspace"
        r"|(?:modelloading|loadingmodelweights)took|freeblocksfromthepool",
    ),
    "tensorrt_llm": Engine(
        "TensorRT-LLM",
        {
            "share": "kv_cache_config.free_gpu_memory_fraction",
            "seqs": "max_batch_size (for a built engine, in trtllm-build)",
            "tokens": "max_num_tokens",
            "length": "max_seq_len",
            "tp": "tensor_parallel_size",
            "graphs": "cuda_graph_config.max_batch_size",
            "kv_dtype": "kv_cache_config.dtype",
            "host": "kv_cache_config.host_cache_size",
        },
        r"tensorrt_llm[/:']|\[t(?:ensor)?rt-llm\]|trtllm-(?:serve|build|bench)"
        r"|executorcreationfailed|sequenceinkvcache|maxtokensinpagedkvcache|nofreeblocksleft"
        r"|toprocessatleast1sequence|scheduleanypendingrequest|nofreeblockfound",
    ),
}
_BATCH = {
    "seqs": "the batch size",
    "length": "the sequence length",
    "graphs": "the number or size of the graphs",
}
TRAINING = Engine(
    "a training loop",
    _BATCH,
    r"\.backward\(|optimizer\.step|torch/optim/|trainer\.py|training_step|deepspeed/|/fsdp/"
    r"|megatron/|see_memory_usage|(?:step|epoch|iter|iteration)[:=]?\d+.{0,30}loss",
)
SCRIPT = Engine("a PyTorch program", _BATCH)
_SHARES = ", ".join(
    f"{ENGINES[name].title}'s {ENGINES[name].flags['share']}" for name in ("vllm", "sglang")
)
#: For a message with nothing around it.
UNKNOWN = Engine("a program", _BATCH | {"share": f"the engine's share of the GPU ({_SHARES})"})
#: A matrix's parameters, which are all that the reference engine has.
MATRIX = Engine(
    "the reference engine",
    {
        "share": "gpu_memory_utilization",
        "seqs": "max_num_seqs",
        "tokens": "max_num_batched_tokens",
        "length": "max_model_len",
        "tp": "tp",
        "graphs": "max_cuda_graph_size",
        "logprobs": "prompt_logprobs",
    },
    r"vram_engine[/.]|kvcachetoosmall:|notenoughfreememory:",
)


def in_a_matrix(engine: Engine) -> Engine:
    """The engine with its flags spelt as a matrix's parameters."""

    def argument(flag: re.Match[str]) -> str:
        return f"engine_args.{flag[1].replace('-', '_')}"

    flags = {key: re.sub(r"--([\w-]+)", argument, flag) for key, flag in engine.flags.items()}
    return replace(engine, flags=flags | MATRIX.flags)
