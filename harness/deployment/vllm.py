"""Reads `vllm serve ...` without vLLM. A flag that it does not know is passed on."""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any

from harness.deployment.flags import Dialect, Flag, spelt
from harness.deployment.model import Deployment, Omission
from harness.errors import BadInput
from harness.injected.probe.vllm.arguments import MATRIX_NAMES
from harness.matrix.parameters import ENGINE_ARGS

#: For a command line that names none. The accuracy study has most figures for it.
RELEASE = "0.19.0"

_PARAMETERS = {
    "model": "model",
    "data_parallel_size": "dp",
    "tensor_parallel_size": "tp",
    "pipeline_parallel_size": "pp",
    "enable_expert_parallel": "expert_parallel",
    **MATRIX_NAMES,
}
_ALIASES = {
    "tp": "tensor_parallel_size",
    "pp": "pipeline_parallel_size",
    "dp": "data_parallel_size",
    "ep": "enable_expert_parallel",
    "dcp": "decode_context_parallel_size",
    "pcp": "prefill_context_parallel_size",
    "O": "compilation_config",
    "q": "quantization",
    "cc": "compilation_config",
    "ac": "attention_config",
    "sc": "speculative_config",
    "n": "nnodes",
    "r": "node_rank",
    "asc": "api_server_count",
    "dpa": "data_parallel_address",
    "dpb": "data_parallel_backend",
    "dpe": "data_parallel_external_lb",
    "dph": "data_parallel_hybrid_lb",
    "dpl": "data_parallel_size_local",
    "dpn": "data_parallel_rank",
    "dpp": "data_parallel_rpc_port",
    "dpr": "data_parallel_start_rank",
    "device_memory_utilization": "gpu_memory_utilization",
}
_NO_EFFECT = """
    host port uds root_path middleware served_model_name response_role api_server_count seed
    allow_credentials allowed_origins allowed_methods allowed_headers allowed_local_media_path
    allowed_media_domains ssl_keyfile ssl_certfile ssl_ca_certs ssl_cert_reqs ssl_ciphers
    enable_ssl_refresh chat_template chat_template_content_format trust_request_chat_template
    default_chat_template_kwargs enable_auto_tool_choice tool_call_parser tool_parser_plugin
    tool_server exclude_tools_when_tool_choice_none enable_reasoning reasoning_parser
    reasoning_parser_plugin reasoning_config guided_decoding_backend return_tokens_as_token_ids
    tokenizer tokenizer_mode tokenizer_revision skip_tokenizer_init download_dir ignore_patterns
    use_tqdm_on_load safetensors_load_strategy max_parallel_loading_workers swap_space device
    device_ids uvicorn_log_level log_level log_config_file logging_config max_log_len
    log_error_stack disable_log_requests enable_log_requests enable_log_outputs enable_log_deltas
    disable_log_stats disable_uvicorn_access_log disable_access_log_for_endpoints
    aggregate_engine_logging enable_prompt_tokens_details enable_server_load_tracking
    enable_force_include_usage enable_tokenizer_info_endpoint enable_request_id_headers
    disable_fastapi_docs enable_offline_docs disable_frontend_multiprocessing otlp_traces_endpoint
    collect_detailed_traces show_hidden_metrics_for_version kv_events_config shutdown_timeout
    master_addr master_port data_parallel_address data_parallel_rpc_port
    h11_max_incomplete_event_size h11_max_header_count
"""
#: Each needs files, other machines or real weights. The matrix has one node and dummy weights.
_NOT_REPRODUCED = """
    revision code_revision hf_config_path load_format model_loader_extra_config lora_modules
    default_mm_loras kv_transfer_config ec_transfer_config weight_transfer_config headless nnodes
    node_rank distributed_executor_backend data_parallel_backend data_parallel_size_local
    data_parallel_rank data_parallel_start_rank data_parallel_external_lb data_parallel_hybrid_lb
"""
_OMITTED = {
    **dict.fromkeys(_NO_EFFECT.split(), Omission.NO_EFFECT),
    **dict.fromkeys(_NOT_REPRODUCED.split(), Omission.NOT_REPRODUCED),
    **dict.fromkeys(("api_key", "hf_token"), Omission.SECRET),
}
#: Flags that are passed on, and that people abbreviate.
_OTHERS = """
    enforce_eager trust_remote_code quantization kv_cache_dtype speculative_config
    prefill_context_parallel_size
"""
#: Older releases' flags that `RELEASE` refuses.
_REMOVED = re.compile(
    r"task|rope_(scaling|theta)|max_seq_len_to_capture|cuda_graph_sizes|num_scheduler_steps|"
    r"use_v2_block_manager|preemption_mode|disable_(async_output_proc|mm_preprocessor_cache)|"
    r"speculative_model|num_speculative_tokens"
)
_SWITCH = re.compile(
    r"(enable|disable|trust|skip)_(?!access_log_for)\w+|enforce_eager|async_scheduling|headless|"
    r"language_model_only|allow_credentials|calculate_kv_scales|fully_sharded_loras"
)
#: Of the flags that are named above, those that take several values.
_LIST = re.compile(
    r"api_key|served_model_name|lora_modules|cudagraph_capture_sizes|ignore_patterns|device_ids|"
    r"allowed_media_domains|collect_detailed_traces"
)
_SIZED = re.compile(r"max_model_len|\w+_(tokens|bytes)")
IMAGE = re.compile(r"(.*/)?vllm-openai(:v?(?P<release>\d+(\.\d+)+(\.post\d+)?)?[\w.-]*)?(@\S+)?")
#: How the names of its own variables start.
VARIABLES = ("VLLM_",)


def _size(name: str, word: str) -> int | None:
    if name == "max_model_len" and word.lower() == "auto":
        return -1
    if _SIZED.fullmatch(name) and (size := re.fullmatch(r"(\d+(?:\.\d+)?)([kmgt])", word, re.I)):
        # As in vLLM, 32k is 32,000 and 32K is 32,768.
        base = 1024 if size[2].isupper() else 1000
        return int(Decimal(size[1]) * base ** ("kmgt".index(size[2].lower()) + 1))
    return None


_DIALECT = Dialect(
    title="vLLM",
    parameters=_PARAMETERS,
    aliases=_ALIASES,
    omitted=_OMITTED,
    usual={"distributed_executor_backend": ["mp"], "load_format": ["auto"]},
    others=_OTHERS.split(),
    switches=_SWITCH,
    lists=_LIST,
    size=_size,
)


def arguments_start(words: Sequence[str]) -> int | None:
    """Where the server's arguments begin, if this command starts one."""
    image = None
    for place, word in enumerate(words):
        if re.fullmatch(r"vllm\.entrypoints\.(openai\.)?api_server", word):
            return place + 1
        program = re.fullmatch(r"(.*/)?vllm([@=]\S+)?|vllm\.entrypoints\.cli\.main", word)
        if (program or IMAGE.fullmatch(word)) and list(words[place + 1 : place + 2]) == ["serve"]:
            return place + 2
        if IMAGE.fullmatch(word) and "/" in word and "run" in words[:place]:
            image = place + 1
    return image


def read(arguments: Sequence[str], release: str | None) -> Deployment:
    """`release` is the one that the text names."""
    deployment = Deployment("vllm", f"vllm=={release or RELEASE}")
    settings = _DIALECT.settings(_flags(arguments), deployment)
    if settings.get("enforce_eager"):
        del settings["enforce_eager"]
        for name in ("cudagraph_capture_sizes", "max_cudagraph_capture_size"):
            if settings.pop(name, None) is not None:
                deployment.omit(f"{spelt(name)} (beside --enforce-eager)", Omission.NO_EFFECT)
        settings["cudagraph_capture_sizes"] = "eager"
    for name, ours in _PARAMETERS.items():
        if name in settings and (name, settings[name]) != ("max_model_len", -1):
            deployment.params[ours] = _DIALECT.checked(name, settings.pop(name))
    if (groups := settings.get("prefill_context_parallel_size", 1)) != 1:
        if not isinstance(groups, int) or groups < 1:
            raise BadInput("--from: --prefill-context-parallel-size is not a count of GPUs")
        deployment.params["gpus"] = deployment.gpus * groups
    deployment.params |= {ENGINE_ARGS + name: value for name, value in settings.items()}
    deployment.cautions += _cautions(settings, release)
    return deployment


def _flags(arguments: Sequence[str]) -> list[Flag]:
    """-O is the optimization level, and was once short for the compilation config."""
    words: list[str] = []
    for word, following in zip(arguments, [*arguments[1:], ""], strict=False):
        if level := re.fullmatch(r"-O=?(\d|\{.*)?", word, re.DOTALL):
            is_json = "{" in (level[1] or following)
            words.append("--compilation-config" if is_json else "--optimization-level")
            words += filter(None, [level[1]])
        else:
            words.append(word)
    return _DIALECT.split(words)


def _cautions(settings: dict[str, Any], release: str | None) -> Iterator[str]:
    if not release:
        yield f"It runs vLLM {RELEASE}. Set `requires` to the release that you serve."
        if removed := [spelt(name) for name in settings if _REMOVED.fullmatch(name)]:
            yield f"vLLM {RELEASE} no longer has {', '.join(removed)}, and will not start with it."
