"""Reads `vllm serve ...` without vLLM. A flag that it does not know is passed on."""

import json
import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

import yaml

from harness.bounded_yaml import load_yaml
from harness.deployment.model import Deployment, Omission, holds_secret, names_secret
from harness.deployment.shell import unexpanded
from harness.errors import BadInput
from harness.injected.probe.vllm.arguments import MATRIX_NAMES
from harness.matrix import values
from harness.matrix.parameters import ENGINE_ARGS, PARAMETERS
from harness.text import read_text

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
_FLAG = re.compile(r"--?[A-Za-z]")
_IMAGE = re.compile(r"(.*/)?vllm-openai(:v?(?P<release>\d+(\.\d+)+(\.post\d+)?)?[\w.-]*)?(@\S+)?")
_STEERING = re.compile(r"(VLLM|PYTORCH|TORCH\w*|NCCL|CUBLAS|CUDA|FLASHINFER)_\w+")
#: Variables that belong to one machine.
_LOCAL = re.compile(
    r"_(VISIBLE_DEVICES|DEVICE_ORDER|HOST|IP|PORT|ROOT|DIR|PATH|HOME|URL|SERVER|USAGE|TRACK|LOGGING|"
    r"DEBUG|IFNAME|IB|DP_(RANK|SIZE)|USE_MODELSCOPE)(_|$)"
)

Flag = tuple[str, list[str]]


def arguments_start(words: Sequence[str]) -> int | None:
    """Where the server's arguments begin, if this command starts one."""
    image = None
    for place, word in enumerate(words):
        if re.fullmatch(r"vllm\.entrypoints\.(openai\.)?api_server", word):
            return place + 1
        program = re.fullmatch(r"(.*/)?vllm([@=]\S+)?|vllm\.entrypoints\.cli\.main", word)
        if (program or _IMAGE.fullmatch(word)) and list(words[place + 1 : place + 2]) == ["serve"]:
            return place + 2
        if _IMAGE.fullmatch(word) and "/" in word and "run" in words[:place]:
            image = place + 1
    return image


def steers_memory(variable: str) -> bool:
    return bool(_STEERING.fullmatch(variable)) and not _LOCAL.search(variable)


def read(launcher: Sequence[str], arguments: Sequence[str]) -> Deployment:
    """`launcher` is what comes before the arguments."""
    release = _release(launcher)
    deployment = Deployment("vllm", f"vllm=={release or RELEASE}")
    settings: dict[str, Any] = {}
    for flag, words in _with_model(_with_config(_flags(arguments))):
        _take(flag, words, settings, deployment)
    if "model" not in settings:
        raise BadInput("--from: it names no model. Write one after `vllm serve`.")

    if settings.get("enforce_eager"):
        del settings["enforce_eager"]
        for name in ("cudagraph_capture_sizes", "max_cudagraph_capture_size"):
            if settings.pop(name, None) is not None:
                deployment.omit(f"{_spelt(name)} (beside --enforce-eager)", Omission.NO_EFFECT)
        settings["cudagraph_capture_sizes"] = "eager"
    for name, ours in _PARAMETERS.items():
        if name in settings and (name, settings[name]) != ("max_model_len", -1):
            try:
                deployment.params[ours] = PARAMETERS[ours].read(settings.pop(name))
            except ValueError as error:
                raise BadInput(f"--from: {_spelt(name)}: {error}") from None
    deployment.params |= {ENGINE_ARGS + name: value for name, value in settings.items()}
    deployment.cautions += _cautions(deployment.params["model"], settings, release)
    return deployment


def _release(launcher: Sequence[str]) -> str | None:
    for word in launcher:
        pinned = re.search(r"\bvllm(?:==|@)(?P<release>\d[\w.]*)", word) or _IMAGE.fullmatch(word)
        if pinned and pinned["release"]:
            return pinned["release"]
    return None


def _flags(arguments: Sequence[str]) -> list[Flag]:
    """Each flag's whole name, and the words after it. Those before any flag are the model."""
    flags: list[Flag] = []
    for word in arguments:
        if level := re.fullmatch(r"-O=?(\d|\{.*)?", word, re.DOTALL):
            flags.append(("O", [level[1]] if level[1] else []))
        elif _FLAG.match(word):
            name, equals, value = word.partition("=")
            flags.append((_whole_name(name), [value] if equals else []))
        elif word.startswith(("\N{EN DASH}", "\N{EM DASH}")):
            raise BadInput("--from: a flag starts with a typographic dash; write -- instead")
        elif flags:
            flags[-1][1].append(word)
        else:
            flags.append(("model", [word]))
    # -O was once short for the compilation config.
    return [
        (name, words)
        if name != "O"
        else ("compilation_config" if "{" in "".join(words) else "optimization_level", words)
        for name, words in flags
    ]


def _whole_name(flag: str) -> str:
    """vLLM takes underscores for dashes, and any start of a name that only one flag has."""
    head, dot, keys = flag.lstrip("-").partition(".")
    name = "compilation_config" if head == "O" else head.replace("-", "_")
    name = _ALIASES.get(name, name)
    if not re.fullmatch(r"\w{1,60}", name, re.ASCII):
        raise BadInput("--from: a flag's name has characters that none of vLLM's has")
    if not flag.startswith("--") and name == head:
        raise BadInput(f"--from: -{head[:4]} is no short flag that we know; write its long form")
    known = [*_PARAMETERS, *_OMITTED, "enforce_eager", "config"]
    if name not in known and (longer := [each for each in known if each.startswith(name)]):
        if len(longer) > 1:
            raise BadInput(f"--from: --{head} could be {' or '.join(map(_spelt, longer))}")
        [name] = longer
    return name + dot + keys


def _with_config(flags: list[Flag]) -> list[Flag]:
    """The file's flags go first, so that the command line's outrank them."""
    files = [word for name, words in flags if name == "config" for word in words]
    return [
        *(flag for file in files for flag in _config(Path(file).expanduser())),
        *(flag for flag in flags if flag[0] != "config"),
    ]


def _config(file: Path) -> Iterator[Flag]:
    if not file.is_file():
        raise BadInput(
            f"--from: --config {file} is not here. Copy it here, or write its flags out."
        )
    try:
        table = load_yaml(read_text(file))
    except (yaml.YAMLError, ValueError):
        table = None  # The parser's message would quote the file, and perhaps a secret.
    if not isinstance(table, dict):
        raise BadInput(f"--from: --config {file} is not a YAML mapping of flags")
    for key, value in table.items():
        items = value if isinstance(value, list) else [value]
        words = [item if isinstance(item, str) else json.dumps(item, default=str) for item in items]
        if value is not None:
            yield _whole_name(f"--{key}"), words


def _with_model(flags: list[Flag]) -> list[Flag]:
    """The model may also come after a flag that has no use for it."""
    if all(name != "model" for name, _ in flags):
        for name, words in flags:
            takes = 0 if _is_switch(name) else 1
            if len(words) == takes + 1 and not _LIST.fullmatch(name):
                return [("model", [words.pop()]), *flags]
    return flags


def _take(flag: str, words: list[str], settings: dict[str, Any], deployment: Deployment) -> None:
    name, *keys = flag.split(".")
    shown, negated = _spelt(name), name.startswith("no_")
    _check_count(name, words, dotted=bool(keys))
    name = name.removeprefix("no_")
    if name in _OMITTED:
        if (name, words) in (("distributed_executor_backend", ["mp"]), ("load_format", ["auto"])):
            return deployment.omit(shown, Omission.NO_EFFECT)
        return deployment.omit(shown, _OMITTED[name])

    value = False if negated else _value(name, keys, words)
    for key in reversed(keys):
        value = {key.removesuffix("+"): value}
    if isinstance(value, dict) and not names_secret(name):
        value = _without_secrets(value, shown, deployment)
    elif holds_secret(name, value):
        if name == "model":
            raise BadInput("--from: the model's address holds a secret; give a hub id or a folder")
        return deployment.omit(shown, Omission.SECRET)
    if variable := unexpanded(json.dumps(value)):
        raise BadInput(f"--from: {shown} is {variable}, which only your shell knows; write it out")
    settings[name] = _merged(settings.get(name), value)
    return None


def _check_count(name: str, words: list[str], dotted: bool) -> None:
    """A stray word may be flags, or part of a value that lost its quotes."""
    if _is_switch(name):
        stray = words[1:] if words and words[0].lower() in ("true", "false") else words
    elif _LIST.fullmatch(name) or not (dotted or name in _PARAMETERS or name in _OMITTED):
        stray = [word for word in words[1:] if word.startswith("$") or words[0].startswith("{")]
    else:
        stray = words[1:]
    if stray:
        what = (stray[0].startswith("$") and unexpanded(stray[0])) or "a word"
        raise BadInput(
            f"--from: {_spelt(name)} is followed by {what} that is not its value. Write variables "
            "out, and keep the quotes around JSON; --from - reads the command from standard input."
        )
    if not words and not _is_switch(name) and (dotted or name in _PARAMETERS):
        raise BadInput(f"--from: {_spelt(name)} has no value. Was it a variable that is not set?")


def _value(name: str, keys: list[str], words: list[str]) -> Any:
    if not words:
        return True
    if name == "model":
        return words[0]
    if keys and keys[-1].endswith("+"):
        return words[0].split(",")
    items = [_item(name, word) for word in words]
    return items if len(items) > 1 else items[0]


def _item(name: str, word: str) -> Any:
    if name == "max_model_len" and word.lower() == "auto":
        return -1
    if _SIZED.fullmatch(name) and (size := re.fullmatch(r"(\d+(?:\.\d+)?)([kmgt])", word, re.I)):
        # As in vLLM, 32k is 32,000 and 32K is 32,768.
        base = 1024 if size[2].isupper() else 1000
        return int(Decimal(size[1]) * base ** ("kmgt".index(size[2].lower()) + 1))
    if word.lower() in ("true", "false"):
        return values.flag(word)
    try:
        return json.loads(word)
    except (ValueError, RecursionError):
        if word.startswith(("{", "[")) and not unexpanded(word):
            raise BadInput(
                f"--from: the value of {_spelt(name)} is not JSON. If your shell removed its "
                "quotes, use --from - and paste the command into standard input."
            ) from None
        return word


def _without_secrets(table: dict[str, Any], path: str, deployment: Deployment) -> dict[str, Any]:
    kept = {}
    for key, value in table.items():
        if isinstance(value, dict) and not names_secret(key):
            kept[key] = _without_secrets(value, f"{path}.{key}", deployment)
        elif holds_secret(key, value):
            deployment.omit(f"{path}.{key}", Omission.SECRET)
        else:
            kept[key] = value
    return kept


def _merged(old: Any, new: Any) -> Any:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    both = {key: old[key] + new[key] for key in new if _are_lists(old.get(key), new[key])}
    return old | {key: _merged(old.get(key), value) for key, value in new.items()} | both


def _are_lists(*items: object) -> bool:
    return all(isinstance(item, list) for item in items)


def _cautions(model: str, settings: dict[str, Any], release: str | None) -> Iterator[str]:
    if not release:
        yield f"It runs vLLM {RELEASE}. Set `requires` to the release that you serve."
        if removed := [_spelt(name) for name in settings if _REMOVED.fullmatch(name)]:
            yield f"vLLM {RELEASE} no longer has {', '.join(removed)}, and will not start with it."
    if "quantization" in settings or re.search(r"gptq|awq|fp[48]|int[48]|w\da\d|bnb", model, re.I):
        yield (
            "Quantized weights are unchecked on the emulator, and GPTQ's load unquantized. Hold "
            "the weights in the result against your server's log."
        )
    if any(name.startswith("spec") for name in settings):
        yield "A draft model is not fetched. If you use one, give its folder's absolute path."


def _is_switch(name: str) -> bool:
    return name.startswith("no_") or bool(_SWITCH.fullmatch(name))


def _spelt(name: str) -> str:
    return "the model" if name == "model" else "--" + name.replace("_", "-")
