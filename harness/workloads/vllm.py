"""`kind: vllm`: stock vLLM, as its own server or with a process per data-parallel rank."""

import copy
import json
import os
from dataclasses import replace
from typing import Any

from harness.emulator.stand_ins import COMPILES_VARIABLE
from harness.injected.probe.protocol import AS_CHECKPOINT_VARIABLE, SHARED_CACHE_VARIABLE
from harness.matrix import Case, Workload
from harness.matrix.kinds import WorkloadKind
from harness.matrix.parameters import PARAMETERS
from harness.models import local_model
from harness.units import GiB
from harness.workloads.engines import each_start, with_engine_args
from harness.workloads.launch import Attachment, Cached, Port, Process, Value
from harness.workloads.model_files import (
    draft_folder,
    has_dummy_weights,
    is_multimodal,
    model_attachments,
    model_shape,
)
from harness.workloads.serving import completions, local_url, under_load
from harness.workloads.traffic import traffic

_ARGUMENTS = {
    "tp": "tensor_parallel_size",
    "pp": "pipeline_parallel_size",
    "expert_parallel": "enable_expert_parallel",
    "dtype": "dtype",
    "gpu_memory_utilization": "gpu_memory_utilization",
    "max_num_seqs": "max_num_seqs",
    "max_model_len": "max_model_len",
    "max_num_batched_tokens": "max_num_batched_tokens",
}
_DRAFTLESS = ("ngram", "[ngram]", "ngram_gpu", "suffix", "extract_hidden_states")
#: What a start imports, whatever its arguments. None of these starts CUDA.
_PRELOAD = (
    "vllm.entrypoints.llm",
    "vllm.v1.engine.core",
    "vllm.v1.worker.gpu_worker",
    "vllm.v1.worker.gpu_model_runner",
    "torch._inductor.compile_fx",
    # Each hashes its whole library.
    "torch._inductor.codecache:torch_key",
    "triton.runtime.cache:triton_key",
)


def environment(case: Case) -> dict[str, Value]:
    env: dict[str, Value] = {
        # A cache of this launch's own, so that it is cold, or warm only by the rehearsal.
        "VLLM_CACHE_ROOT": Attachment("cache/vllm"),
        "TORCHINDUCTOR_CACHE_DIR": Attachment("cache/inductor"),
        AS_CHECKPOINT_VARIABLE: "1",
    }
    defaults: dict[str, Value] = {
        # Triton's kernels do not change the figures, and are slow to compile.
        "TRITON_CACHE_DIR": Cached("triton"),
        # Nor do DeepGEMM's, which vLLM would keep under VLLM_CACHE_ROOT.
        "DG_JIT_CACHE_DIR": Cached("deep_gemm"),
        **({"HF_HUB_OFFLINE": "1"} if has_dummy_weights(case) else {}),
    }
    if case.workload.env.keys() & {"VLLM_CACHE_ROOT", "TORCHINDUCTOR_CACHE_DIR"}:
        env[SHARED_CACHE_VARIABLE] = "1"
    elif _starts_once_and_cold(case):
        env[COMPILES_VARIABLE] = Cached("compiles")  # Only the emulator reads it.
    if case.params.get("restarts"):
        # A process of the engine's own would take all that it retains with it.
        defaults["VLLM_ENABLE_V1_MULTIPROCESSING"] = "0"
    return env | {name: value for name, value in defaults.items() if name not in os.environ}


def _starts_once_and_cold(case: Case) -> bool:
    """A replayed compile does not leave vLLM's cache as a later engine should find it."""
    workload, params = case.workload, case.params
    several = params.get("restarts") or params.get("instances", 1) > 1
    return not (several or workload.compile_cache == "warm")


def attachments(case: Case) -> dict[str, bytes]:
    """With dummy weights, the model's small files travel with the launch."""
    return model_attachments(case, _draft(_arguments(case)))


def processes(case: Case, workload: Workload, python: str) -> list[Process]:
    order = _order(case)

    def start(engine: Process, life: dict[str, Any]) -> list[Process]:
        if workload.mode == "server":
            return [_server(case, workload, order | life, engine)]
        return _replicas(case, order | life, engine)

    name = "server" if workload.mode == "server" else "dp"
    return each_start(case, workload, Process(name, [python]), start)


def _replicas(case: Case, order: dict[str, Any], engine: Process) -> list[Process]:
    dp = case.params.get("dp", 1)
    order = order | {"requests": traffic(case, replicas=dp)}
    argv = [*engine.argv, *_script("vllm_replica", case, order)]
    return [
        replace(
            engine,
            name=f"{engine.name}{rank}",
            argv=argv,
            env=_data_parallel_variables(rank, dp, engine.name),
            preload=_PRELOAD,
        )
        for rank in range(dp)
    ]


def _server(case: Case, workload: Workload, order: dict[str, Any], engine: Process) -> Process:
    python, port = str(engine.argv[0]), f"server-{engine.instance}"
    own = {"served_model_name": case.params["model"]}
    if (dp := case.params.get("dp", 1)) > 1:
        own["data_parallel_size"] = dp
    order = order | {"arguments": own | order["arguments"]}
    server = replace(
        engine,
        argv=[python, *_script("vllm_server", case, order), Port(port)],
        # Only then does it have the endpoints for sleep.
        env={"VLLM_SERVER_DEV_MODE": "1"} if case.params.get("sleep") else {},
    )
    afterwards = [f"/sleep?level={order['sleep']}", "/wake_up"] if order["sleep"] else []
    load = workload.load or completions(case, python, port, "VLLM_API_KEY", afterwards)
    return under_load(server, python, local_url(port, "/health"), load, order["rounds"] or 1)


def _script(name: str, case: Case, order: dict[str, Any]) -> list[Value]:
    model: Value = Attachment("model")
    if not has_dummy_weights(case):
        model = str(local_model(case.params["model"], case.base) or case.params["model"])
    return ["-m", f"vram_scripts.{name}", json.dumps(order), model, Cached("vllm")]


def _draft(arguments: dict[str, Any]) -> str | None:
    """The draft model's name. The same key also takes the name of a method that needs none."""
    speculation = arguments.get("speculative_config")
    name = speculation.get("model") if isinstance(speculation, dict) else None
    return name if isinstance(name, str) and name not in _DRAFTLESS else None


def _arguments(case: Case) -> dict[str, Any]:
    params = case.params
    # The scheduler's statistics make every step answer, even one that ends no request.
    arguments: dict[str, Any] = {"load_format": "dummy", "disable_log_stats": False}
    if params.get("tp", 1) * params.get("pp", 1) > 1:
        arguments["distributed_executor_backend"] = "mp"
    if params.get("sleep"):
        arguments["enable_sleep_mode"] = True
    arguments |= {theirs: params[ours] for ours, theirs in _ARGUMENTS.items() if ours in params}
    return copy.deepcopy(with_engine_args(arguments, case))


def _order(case: Case) -> dict[str, Any]:
    """What `scripts/vllm_replica.py` and `scripts/vllm_server.py` are told."""
    params, arguments = case.params, _arguments(case)
    draft = _draft(arguments)
    if draft and not has_dummy_weights(case):
        arguments["speculative_config"]["model"] = str(local_model(draft, case.base) or draft)
    largest = params.get("max_cuda_graph_size") if case.graph_sizes is None else None
    if case.graph_sizes == [] or largest == 0:
        arguments["enforce_eager"] = True
    elif case.graph_sizes:
        sizes = {"cudagraph_capture_sizes": case.graph_sizes}
        arguments["compilation_config"] = arguments.get("compilation_config", {}) | sizes
    return {
        "arguments": arguments,
        "largest_graph": largest,
        "dense": not model_shape(case).has_experts,
        "multimodal": is_multimodal(case),
        "draft": draft and draft_folder(draft),
    }


def _data_parallel_variables(rank: int, size: int, group: str) -> dict[str, Value]:
    if size == 1:
        return {}
    return {
        "VLLM_DP_RANK": str(rank),
        "VLLM_DP_RANK_LOCAL": str(rank),
        "VLLM_DP_SIZE": str(size),
        "VLLM_DP_MASTER_IP": "127.0.0.1",
        "VLLM_DP_MASTER_PORT": Port(group),
    }


KIND = WorkloadKind(PARAMETERS, processes, environment, attachments, "vllm", 4 * GiB, serves=True)
