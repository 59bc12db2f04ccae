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
from harness.units import GiB
from harness.workloads.engines import each_start, with_engine_args
from harness.workloads.launch import Attachment, Port, Process, Value
from harness.workloads.serving import completions, local_url, under_load
from harness.workloads.traffic import traffic
from harness.workloads.vllm import attachments, has_dummy_weights

_STEPS = ("prefill", "decode")
#: Arguments that would put SGLang on GPUs other than the case's, and what to do instead.
_REFUSED = {
    "enable_dp_attention": f"Write {ENGINE_ARGS}attn_dp_size, which divides the tp ranks.",
    "tp": "Write tp.",
    "pp": "Write pp.",
    "dp": "Write dp.",
    **dict.fromkeys(("base_gpu_id", "gpu_id_step"), "Remove it: the harness picks the GPUs."),
    **dict.fromkeys(("nnodes", "node_rank"), "Remove it: a case runs on one machine."),
}


def environment(case: Case) -> dict[str, Value]:
    # A cache of this launch's own, so that it is cold, or warm only by the rehearsal.
    env: dict[str, Value] = {"TORCHINDUCTOR_CACHE_DIR": Attachment("cache/inductor")}
    if has_dummy_weights(case) and "HF_HUB_OFFLINE" not in os.environ:
        env["HF_HUB_OFFLINE"] = "1"
    return env


def processes(case: Case, workload: Workload, python: str) -> list[Process]:
    def start(engine: Process, life: dict[str, Any]) -> list[Process]:
        port = f"server-{engine.instance}"
        order = {"arguments": _arguments(case, workload), "requests": traffic(case), **life}
        script = "sglang_server" if workload.mode == "server" else "sglang_engine"
        words = ["-m", f"vram_scripts.{script}", json.dumps(order), _model(case), Port(port)]
        engine = replace(engine, argv=[python, *words])
        if workload.mode != "server":
            return [engine]
        naps = ["/release_memory_occupation", "/resume_memory_occupation"] if life["sleep"] else []
        load = workload.load or completions(case, python, port, "SGLANG_API_KEY", naps)
        return [under_load(engine, python, local_url(port, "/health"), load, life["rounds"] or 1)]

    name = "server" if workload.mode == "server" else "engine"
    return each_start(case, workload, Process(name, [python]), start)


def _model(case: Case) -> Value:
    if has_dummy_weights(case):
        return Attachment("model")
    return str(local_model(case.params["model"], case.base) or case.params["model"])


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
    if params.get("dp", 1) > 1 and given.get("attn_dp_size", 1) != 1:
        return "dp", (
            f"SGLang cannot have both dp and {ENGINE_ARGS}attn_dp_size, which divides the tp "
            "ranks. Remove one."
        )
    return None


KIND = WorkloadKind(
    PARAMETERS, processes, environment, attachments, "sglang", 4 * GiB, serves=True, misfit=misfit
)
