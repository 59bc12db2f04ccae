"""`kind: sglang`: stock SGLang, as its own server or as an `Engine`. It starts its ranks itself."""

import json
import os
from dataclasses import replace
from typing import Any

from harness.injected.probe.sglang.names import EAGER, MATRIX_NAMES
from harness.matrix import Case, Workload
from harness.matrix.kinds import WorkloadKind
from harness.matrix.parameters import ENGINE_ARGS, PARAMETERS
from harness.models import local_model
from harness.models.tokenizer import tokenizer_files
from harness.units import GiB
from harness.workloads.engines import each_start, with_engine_args
from harness.workloads.launch import Attachment, Port, Process, Value
from harness.workloads.model_files import (
    draft_folder,
    has_dummy_weights,
    is_multimodal,
    model_attachments,
)
from harness.workloads.serving import completions, local_url, under_load
from harness.workloads.traffic import traffic

_STEPS = ("prefill", "decode")
_DRAFT = "speculative_draft_model_path"
#: Arguments that would put SGLang on GPUs other than the case's, and what to do instead.
_REFUSED = {
    "enable_dp_attention": f"Write {ENGINE_ARGS}attn_dp_size, which divides the tp ranks.",
    "tp": "Write tp.",
    "pp": "Write pp.",
    "dp": "Write dp.",
    "model_path": "Write model.",
    **dict.fromkeys(("base_gpu_id", "gpu_id_step"), "Remove it: the harness picks the GPUs."),
    **dict.fromkeys(("nnodes", "node_rank"), "Remove it: a case runs on one machine."),
}


def environment(case: Case) -> dict[str, Value]:
    # A cache of this launch's own, so that it is cold, or warm only by the rehearsal.
    env: dict[str, Value] = {"TORCHINDUCTOR_CACHE_DIR": Attachment("cache/inductor")}
    if has_dummy_weights(case) and "HF_HUB_OFFLINE" not in os.environ:
        env["HF_HUB_OFFLINE"] = "1"
    return env


def attachments(case: Case) -> dict[str, bytes]:
    """With dummy weights, the model's small files travel with the launch."""
    files = model_attachments(case, case.params.get(ENGINE_ARGS + _DRAFT))
    if _makes_up_tokenizer(case):
        files |= {f"tokenizer/{name}": data for name, data in tokenizer_files({}, "", {}).items()}
    return files


def _makes_up_tokenizer(case: Case) -> bool:
    """A server answers in text. A multimodal model's processor needs the folder's own."""
    return case.workload.mode == "server" and has_dummy_weights(case) and not is_multimodal(case)


def processes(case: Case, workload: Workload, python: str) -> list[Process]:
    arguments = _arguments(case, workload)

    def start(engine: Process, life: dict[str, Any]) -> list[Process]:
        port = f"server-{engine.instance}"
        requests = None if workload.load else traffic(case)
        order = {"arguments": arguments, "requests": requests, **life}
        script = "sglang_server" if workload.mode == "server" else "sglang_engine"
        words: list[Value] = ["-m", f"vram_scripts.{script}", json.dumps(order), Port(port)]
        engine = replace(engine, argv=[python, *words, *_paths(case)])
        if workload.mode != "server":
            return [engine]
        naps = ["/release_memory_occupation", "/resume_memory_occupation"] if life["sleep"] else []
        admin_key = arguments.get("admin_api_key")
        load = workload.load or completions(
            case, python, port, "SGLANG_API_KEY", naps, "/server_info", admin_key
        )
        return [under_load(engine, python, local_url(port, "/health"), load, life["rounds"] or 1)]

    name = "server" if workload.mode == "server" else "engine"
    return each_start(case, workload, Process(name, [python]), start)


def _paths(case: Case) -> list[Value]:
    """Names and values in turn, of the arguments that may be paths on the node."""
    model, draft = case.params["model"], case.params.get(ENGINE_ARGS + _DRAFT)
    paths: dict[str, Value] = {}
    for name, given in {"model_path": model, _DRAFT: draft}.items():
        if given and has_dummy_weights(case):
            paths[name] = Attachment(draft_folder(given) if name == _DRAFT else "model")
        elif given:
            paths[name] = str(local_model(given, case.base) or given)
    if _makes_up_tokenizer(case) and f"{ENGINE_ARGS}tokenizer_path" not in case.params:
        paths["tokenizer_path"] = Attachment("tokenizer")
    return [word for pair in paths.items() for word in pair]


def _arguments(case: Case, workload: Workload) -> dict[str, Any]:
    params = case.params
    # An idle scheduler would otherwise keep a core busy.
    arguments: dict[str, Any] = {"load_format": "dummy", "log_level": "info", "sleep_on_idle": True}
    arguments |= {theirs: params[ours] for theirs, ours in MATRIX_NAMES.items() if ours in params}
    if params.get("expert_parallel"):
        # The replicas share out the experts, so to SGLang they are one tensor-parallel group.
        replicas = arguments.pop("dp_size", 1)
        arguments["tp_size"] = arguments["ep_size"] = replicas * params.get("tp", 1)
        if replicas > 1:
            arguments["attn_dp_size"] = replicas
    if params.get("sleep"):
        arguments |= {
            "enable_memory_saver": True,
            "enable_weights_cpu_backup": params["sleep"] == 1,
        }
    if workload.mode == "server":
        arguments["served_model_name"] = params["model"].replace(":", "-")  # A colon names a LoRA.
        if params.get("sleep") and not workload.load:
            # From 1.0 it sleeps only for a key. The server is on loopback, so this is no secret.
            arguments["admin_api_key"] = "loopback-only-admin"
    elif has_dummy_weights(case) and not is_multimodal(case):
        arguments["skip_tokenizer_init"] = True
    return with_engine_args(arguments | _graph_arguments(case), case)


def _graph_arguments(case: Case) -> dict[str, Any]:
    """The same sizes for both steps, but for one whose sizes `engine_args` gives."""
    largest = case.params.get("max_cuda_graph_size") if case.graph_sizes is None else None
    if case.graph_sizes == [] or largest == 0:
        return dict(EAGER)
    name, value = ("bs", case.graph_sizes) if case.graph_sizes else ("max_bs", largest)
    return {
        f"cuda_graph_{name}_{step}": value
        for step in _STEPS
        if value and f"{ENGINE_ARGS}cuda_graph_max_bs_{step}" not in case.params
    }


def misfit(case: Case) -> tuple[str, str] | None:
    """A parameter that SGLang cannot honour, and why."""
    params = case.params
    given = {n.removeprefix(ENGINE_ARGS): v for n, v in params.items() if n.startswith(ENGINE_ARGS)}
    for name, value in given.items():
        if name in _REFUSED and value:
            return ENGINE_ARGS + name, f"SGLang cannot take {ENGINE_ARGS}{name}. {_REFUSED[name]}"
        if (twin := MATRIX_NAMES.get(name)) in params:
            return ENGINE_ARGS + name, f"it sets both {twin} and {ENGINE_ARGS}{name}. Keep {twin}."
    if params.get("sleep") and given.get("enable_memory_saver") is False:
        return "sleep", f"sleep needs the memory saver. Remove {ENGINE_ARGS}enable_memory_saver."
    if "prompt_logprobs" in params and case.workload.mode == "server" and not case.workload.load:
        return "prompt_logprobs", "SGLang's completions API lacks it. Remove `mode: server`."
    if not isinstance(given.get(_DRAFT, ""), str):
        return ENGINE_ARGS + _DRAFT, f"{ENGINE_ARGS}{_DRAFT} is a model's name or folder."
    if params.get("dp", 1) > 1 and given.get("attn_dp_size", 1) != 1:
        return "dp", (
            f"SGLang cannot have both dp and {ENGINE_ARGS}attn_dp_size, which divides the tp "
            "ranks. Remove one."
        )
    return None


KIND = WorkloadKind(
    PARAMETERS, processes, environment, attachments, "sglang", 4 * GiB, serves=True, misfit=misfit
)
