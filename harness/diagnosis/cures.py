"""The advice that needs no figures: by phase, and for failures that are known on sight.

A sentence is a finding and its cures. A cure names settings by their keys in `engines`, and is
left out if the engine has no such setting or the evidence rules it out.
"""

from harness.results.failure import Phase

QUANTIZE = "use a smaller dtype or a quantized model"
FP8_CACHE = "set {kv_dtype} to fp8"
EARLIER_RELEASE = (
    "If the same settings fitted in an earlier release, go back to it; `vram-harness bisect` "
    "finds the change."
)
BY_PHASE: dict[Phase, list[tuple[str, ...]]] = {
    "load": [("The weights do not fit", "raise {tp}", QUANTIZE)],
    "profile": [
        (
            "The largest batch does not fit beside the weights",
            *("lower {tokens}", "lower {seqs}", "raise {tp}"),
        )
    ],
    "kv_cache": [("The cache was sized for more memory than is free", "lower {share}")],
    "capture": [
        ("CUDA graphs need more than the budget leaves", "lower {graphs}"),
        ("A smaller KV cache leaves more room", "lower {share}"),
    ],
    "warmup": [
        ("The warm-up comes after the cache, and grows with the batch", "lower {seqs}"),
        ("Room can be made for it", "lower {share}", "lower {graphs}"),
    ],
    "serve": [
        ("A step needed more than the engine had left free", "lower {tokens}", "lower {share}"),
        (
            "The log-probabilities of prompts are not planned for, and grow with a step's tokens",
            "check whether requests set {logprobs}",
        ),
    ],
    "sleep": [],
    "wake": [],
    "shutdown": [],
    "unknown": [],
}
#: How a failed wake shows in a message or a traceback that has no phase.
WAKING = (
    r"inwake_up|func=resume|inresume_memory"
    r"|^(?!.*(?:load_model|initialize_kv_cache)).*cumem_allocator\.cpp"
)
#: Failures that their message or traceback explains: the kinds, a pattern, and the sentence.
KNOWN: tuple[tuple[str, str, tuple[str, ...]], ...] = (
    (
        "device_oom",
        r"fsdp.{0,80}state_dict",
        (
            "FSDP gathers the whole state dict on each GPU",
            "offload it to the CPU (offload_to_cpu=True, rank0_only=True)",
            "save a sharded one",
        ),
    ),
    (
        "device_oom",
        r"torch/optim/(?!.*(?:inforward|inbackward))",
        (
            "The optimizer's step does not fit, and its state does not shrink with the batch",
            "shard or offload the state (FSDP, ZeRO)",
            "use a fused or 8-bit optimizer",
        ),
    ),
    (
        "device_oom",
        r"[gm]iballowed",
        (
            "The process is limited to a part of the GPU",
            "raise its torch.cuda.set_per_process_memory_fraction",
        ),
    ),
    (
        "device_oom",
        r"_get_prompt_logprobs",
        (
            "The log-probabilities of a prompt are not planned for",
            *("lower {tokens}", "leave {logprobs} out of requests", "lower {share}"),
        ),
    ),
    (
        "device_oom",
        r"tohandle\d+prefilltokens",
        ("The largest batch does not fit beside the weights", "lower {tokens}", "raise {tp}"),
    ),
    (
        "not_memory",
        r"inalignedallocator",
        (
            "FlashInfer's workspace, which has a fixed size, is too small for this step",
            "enlarge it",
            "lower {tokens}",
        ),
    ),
    (
        "not_memory",
        r"peeraccessisnotsupported",
        ("These GPUs cannot reach each other's memory", "set {all_reduce}"),
    ),
    (
        "not_memory",
        r"exceedsthemaximumallowedlength.*allow-auto-truncate",
        (
            "The prompt is longer than the whole KV cache",
            *("raise {share}", FP8_CACHE, "raise {tp}"),
        ),
    ),
    (
        "pinned_host_oom",
        r"ibv_reg_mr|mlock",
        (
            "The limit on locked memory is too low",
            "raise `ulimit -l` (--ulimit memlock=-1 in Docker)",
        ),
    ),
    (
        "host_oom",
        r"hierarchicalcache|toolargeswapspace",
        ("The engine's cache in host memory is larger than the RAM can spare", "lower {host}"),
    ),
    (
        "not_memory",
        r"assertion.{0,200}(?:index|idx|n_classes|selectdimsize)|device-sideassert",
        (
            "A kernel's assertion failed, most often over an index out of range, such as a token "
            "id beyond the embedding",
            "rerun with CUDA_LAUNCH_BLOCKING=1 to find the line",
        ),
    ),
    (
        "not_memory",
        r"memoryleakdetected",
        (
            "The engine miscounted its own KV pages, which is a bug and no lack of memory",
            "report it",
            "try another release",
        ),
    ),
)
