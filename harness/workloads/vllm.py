"""`kind: vllm`: stock vLLM, as its own server or with a process per data-parallel rank."""

import json
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from harness.matrix import Case, Workload
from harness.matrix.kinds import WorkloadKind
from harness.matrix.parameters import ENGINE_ARGS, PARAMETERS
from harness.models import local_model, read_shape, resolve_model
from harness.units import GiB, MiB
from harness.workloads.launch import Attachment, Cached, Port, Process, Value, process_name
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
_REHEARSAL = {"rehearsal": True, "rounds": None, "sleep": 0, "restarts": 0}


def has_dummy_weights(case: Case) -> bool:
    return bool(case.params.get(f"{ENGINE_ARGS}load_format", "dummy") == "dummy")


def environment(case: Case) -> dict[str, Value]:
    env: dict[str, Value] = {
        # A cache of this launch's own, so that it is cold, or warm only by the rehearsal.
        "VLLM_CACHE_ROOT": Attachment("cache/vllm"),
        "TORCHINDUCTOR_CACHE_DIR": Attachment("cache/inductor"),
    }
    defaults: dict[str, Value] = {
        # Triton's kernels do not change the figures, and are slow to compile.
        "TRITON_CACHE_DIR": Cached("triton"),
        # Nor do DeepGEMM's, which vLLM would keep under VLLM_CACHE_ROOT.
        "DG_JIT_CACHE_DIR": Cached("deep_gemm"),
        **({"HF_HUB_OFFLINE": "1"} if has_dummy_weights(case) else {}),
    }
    if case.params.get("restarts"):
        # A process of the engine's own would take all that it retains with it.
        defaults["VLLM_ENABLE_V1_MULTIPROCESSING"] = "0"
    return env | {name: value for name, value in defaults.items() if name not in os.environ}


def attachments(case: Case) -> dict[str, bytes]:
    """With dummy weights, the model's small files travel with the launch."""
    if not has_dummy_weights(case):
        return {}
    files = (file for file in _model(case).iterdir() if file.suffix in (".json", ".py"))
    return {f"model/{f.name}": f.read_bytes() for f in files if f.stat().st_size < MiB}


def processes(case: Case, workload: Workload, python: str) -> list[Process]:
    def start(name: str, stage: int, instance: int, rehearsal: bool) -> list[Process]:
        order = _order(case) | (_REHEARSAL if rehearsal else {})
        engine = Process(name, [python], instance=instance, stage=stage, probed=not rehearsal)
        if workload.mode == "server":
            return [_server(case, workload, order, engine)]
        return _replicas(case, order | {"rounds": None} if workload.round else order, engine)

    name = "server" if workload.mode == "server" else "dp"
    instances = case.params.get("instances", 1)
    found = start("rehearsal", 1, 0, True) if workload.compile_cache == "warm" else []
    for instance in range(instances):
        found += start(process_name(name, instance, instances), 2 + instance, instance, False)
    return found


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


def _model(case: Case) -> Path:
    return resolve_model(case.params["model"], case.base)


def _order(case: Case) -> dict[str, Any]:
    """What `scripts/vllm_replica.py` and `scripts/vllm_server.py` are told."""
    params = case.params
    # The scheduler's statistics make every step answer, even one that ends no request.
    arguments: dict[str, Any] = {"load_format": "dummy", "disable_log_stats": False}
    if params.get("tp", 1) * params.get("pp", 1) > 1:
        arguments["distributed_executor_backend"] = "mp"
    if params.get("sleep"):
        arguments["enable_sleep_mode"] = True
    arguments |= {theirs: params[ours] for ours, theirs in _ARGUMENTS.items() if ours in params}
    for name, value in params.items():
        if name.startswith(ENGINE_ARGS):
            *parents, leaf = name.removeprefix(ENGINE_ARGS).split(".")
            table = arguments
            for parent in parents:
                table = table.setdefault(parent, {})
            table[leaf] = value

    largest = params.get("max_cuda_graph_size") if case.graph_sizes is None else None
    if case.graph_sizes == [] or largest == 0:
        arguments["enforce_eager"] = True
    elif case.graph_sizes:
        sizes = {"cudagraph_capture_sizes": case.graph_sizes}
        arguments["compilation_config"] = arguments.get("compilation_config", {}) | sizes
    return {
        "arguments": arguments,
        "largest_graph": largest,
        "dense": not read_shape(_model(case)).has_experts,
        "rounds": params.get("rounds"),
        "sleep": params.get("sleep", 0),
        "restarts": params.get("restarts", 0),
        "rehearsal": False,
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
