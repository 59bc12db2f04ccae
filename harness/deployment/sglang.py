"""Reads `sglang serve ...` without SGLang. A flag that it does not know is passed on."""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any

from harness.deployment.flags import Dialect, spelt
from harness.deployment.model import Deployment, Omission
from harness.errors import BadInput
from harness.injected.probe.sglang.names import MATRIX_NAMES, as_params

#: For a command line that names none. It is the oldest that `kind: sglang` has run.
RELEASE = "0.5.22"
IMAGE = re.compile(r".*/sglang(:v?(?P<release>\d+(\.\d+)+(\.post\d+|rc\d+)?)?[\w.-]*)?(@\S+)?")
#: How the names of its own variables start.
VARIABLES = ("SGLANG_", "SGL_")

_ALIASES = {
    "model_path": "model",
    "tp": "tp_size",
    "pp": "pp_size",
    "dp": "dp_size",
    "ep": "ep_size",
    "tensor_parallel_size": "tp_size",
    "pipeline_parallel_size": "pp_size",
    "data_parallel_size": "dp_size",
    "expert_parallel_size": "ep_size",
    "attention_data_parallel_size": "attn_dp_size",
    "speculative_draft_model": "speculative_draft_model_path",
    "nccl_init_addr": "dist_init_addr",
    "quant": "quantization",
}
#: Older releases' flags, and what `RELEASE` calls them.
_RENAMED = {
    "cuda_graph_max_bs": "cuda_graph_max_bs_decode",
    "cuda_graph_bs": "cuda_graph_bs_decode",
    "disable_piecewise_cuda_graph": "disable_prefill_cuda_graph",
    "piecewise_cuda_graph_max_tokens": "cuda_graph_max_bs_prefill",
    "piecewise_cuda_graph_tokens": "cuda_graph_bs_prefill",
    "nsa_prefill_backend": "dsa_prefill_backend",
    "nsa_decode_backend": "dsa_decode_backend",
}
#: Those that it has nothing like.
_REMOVED = re.compile(
    r"torchao_config|enable_(ep_moe|deepep_moe|flashinfer(_mla)?|double_sparsity|nan_detection|"
    r"piecewise_cuda_graph)|disable_(mla|flashinfer)|hybrid_kvcache_ratio|keep_mm_feature_on_device"
)
#: Flags that are passed on, and that people abbreviate.
_OTHERS = """
    ep_size attn_dp_size enable_dp_attention trust_remote_code quantization kv_cache_dtype
    attention_backend max_total_tokens max_prefill_tokens disable_radix_cache disable_cuda_graph
    disable_overlap_schedule disable_custom_all_reduce enable_torch_compile enable_p2p_check
    schedule_policy schedule_conservativeness json_model_override_args speculative_algorithm
    speculative_draft_model_path speculative_num_draft_tokens
"""
_NO_EFFECT = """
    host port nccl_port grpc_port fastapi_root_path served_model_name weight_version random_seed
    ssl_keyfile ssl_certfile ssl_ca_certs enable_ssl_refresh enable_http2 allowed_media_domains
    chat_template hf_chat_template_name completion_template trust_request_chat_template
    default_chat_template_kwargs reasoning_parser tool_call_parser tool_server grammar_backend
    sampling_defaults preferred_sampling_params allow_auto_truncate file_storage_path
    constrained_json_whitespace_pattern constrained_json_disable_any_whitespace stream_interval
    stream_output incremental_streaming_output stream_response_default_include_usage
    tokenizer_path tokenizer_mode tokenizer_backend tokenizer_worker_num detokenizer_worker_num
    skip_tokenizer_init download_dir model_checksum weight_loader_disable_mmap
    weight_loader_prefetch_checkpoints device base_gpu_id gpu_id_step numa_node sleep_on_idle
    watchdog_timeout soft_watchdog_timeout dist_timeout dist_init_addr skip_server_warmup
    max_queued_requests load_balance_method log_level log_level_http log_requests
    log_requests_level log_requests_format log_requests_target decode_log_interval show_time_cost
    uvicorn_access_log_exclude_prefixes crash_dump_folder enable_cache_report enable_metrics
    enable_metrics_for_all_schedulers enable_mfu_metrics collect_tokens_histogram
    extra_metric_labels bucket_time_to_first_token bucket_inter_token_latency
    bucket_e2e_request_latency enable_request_time_stats_logging export_metrics_to_file
    export_metrics_to_file_dir kv_events_config enable_trace otlp_traces_endpoint otlp_service_name
"""
#: Each needs files, other machines or real weights. The matrix has one node and dummy weights.
_NOT_REPRODUCED = """
    revision load_format model_loader_extra_config model_type quantization_param_path lora_paths
    nnodes node_rank use_ray grpc_mode warmups speculative_draft_model_revision
    speculative_draft_load_format speculative_token_map init_expert_location kt_weight_path
    disaggregation_mode disaggregation_transfer_backend disaggregation_bootstrap_port
    disaggregation_ib_device mooncake_ib_device encoder_urls hicache_storage_backend
    hicache_storage_backend_extra_config hicache_storage_prefetch_policy enable_lmcache
    lmcache_config_file
"""
_SECRETS = ("api_key", "admin_api_key", "ssl_keyfile_password", "watermark_keys")
_PROGRAM = re.compile(r"(.*/)?sglang(\[[\w,]*\])?([@=]\S+)?|sglang\.cli\.main")
_UNITS = {unit: 1000 ** (n + 1) for n, unit in enumerate("kMGT")} | {
    f"{unit}i": 1024 ** (n + 1) for n, unit in enumerate("KMGT")
}


def _size(name: str, word: str) -> int | None:
    """As in SGLang, 32k is 32,000 and 32Ki is 32,768."""
    size = re.fullmatch(rf"(\d+(?:\.\d+)?)({'|'.join(_UNITS)})", word)
    sized = name == "context_length" or name.endswith("_tokens")
    return int(Decimal(size[1]) * _UNITS[size[2]]) if size and sized else None


_DIALECT = Dialect(
    title="SGLang",
    parameters={"model": "model", **MATRIX_NAMES},
    aliases=_ALIASES,
    omitted={
        **dict.fromkeys(_NO_EFFECT.split(), Omission.NO_EFFECT),
        **dict.fromkeys(_NOT_REPRODUCED.split(), Omission.NOT_REPRODUCED),
        **dict.fromkeys(_SECRETS, Omission.SECRET),
    },
    usual={
        "load_format": ["auto", "dummy", "safetensors"],
        "model_type": ["auto", "llm"],
        "nnodes": ["1"],
        "node_rank": ["0"],
    },
    others=[*_OTHERS.split(), *_RENAMED],
    switches=re.compile(r"(enable|disable|trust|skip|is)_\w+"),
    lists=re.compile(
        r"lora_paths|numa_node|allowed_media_domains|log_requests_target|uvicorn_\w+|bucket_\w+|"
        r"encoder_urls|watermark_keys"
    ),
    size=_size,
)


def arguments_start(words: Sequence[str]) -> int | None:
    """Where the server's arguments begin, if this command starts one."""
    for place, word in enumerate(words):
        if word in ("sglang.launch_server", "sglang_router.launch_server"):
            return place + 1
        if _PROGRAM.fullmatch(word) and list(words[place + 1 : place + 2]) == ["serve"]:
            return place + 2
    return None


def read(arguments: Sequence[str], release: str | None) -> Deployment:
    """`release` is the one that the text names."""
    deployment = Deployment("sglang", f"sglang=={release or RELEASE}")
    settings = _DIALECT.settings(_DIALECT.split(arguments), deployment)
    for name in _DIALECT.parameters:
        if name in settings and (name, settings[name]) != ("chunked_prefill_size", -1):
            settings[name] = _DIALECT.checked(name, settings[name])
    for name in [name for name in settings if name.startswith("router_")]:
        del settings[name]
        deployment.omit(spelt(name), Omission.NO_EFFECT)
    _check_groups(settings)
    deployment.cautions += _cautions(settings, release, deployment)
    if not _is_older(release):
        settings = {_RENAMED.get(name, name): value for name, value in settings.items()}
    deployment.params = {"model": settings.pop("model"), **as_params(settings)}
    return deployment


def _is_older(release: str | None) -> bool:
    named, ours = ([*map(int, re.findall(r"\d+", each))] for each in (release or RELEASE, RELEASE))
    return named < ours


def _check_groups(settings: dict[str, Any]) -> None:
    """With attention dp, `--dp-size` divides the tp ranks and adds no GPUs."""
    ranks, groups = settings.get("tp_size", 1), settings.get("dp_size", 1)
    if settings.get("enable_dp_attention") and ranks % groups:
        raise BadInput(
            f"--from: with --enable-dp-attention, --dp-size {groups} must divide --tp-size {ranks}"
        )


def _cautions(
    settings: dict[str, Any], release: str | None, deployment: Deployment
) -> Iterator[str]:
    if not release:
        yield f"It runs SGLang {RELEASE}. Set `requires` to the release that you serve."
    if _is_older(release):
        yield (
            f"No release of SGLang before {RELEASE} has been tried. If {release} does not start, "
            "take its version out of the command line, and run `init` again."
        )
    else:
        yield from (
            f"{spelt(old)} is now {spelt(new)}." for old, new in _RENAMED.items() if old in settings
        )
        if removed := [spelt(name) for name in settings if _REMOVED.fullmatch(name)]:
            yield (
                f"SGLang {release or RELEASE} no longer has {', '.join(removed)}, and will not "
                "start with it."
            )
    has_adapters = "--lora-paths" in deployment.omitted.get(Omission.NOT_REPRODUCED, [])
    needed = ("enable_lora", "max_lora_rank", "lora_target_modules")
    if has_adapters and (unset := [name for name in needed if name not in settings]):
        yield (
            "SGLang sizes its LoRA buffers from the adapters' files. In their place, set "
            f"{', '.join(f'engine_args.{name}' for name in unset)}."
        )
