"""`kind: reference`: the engine in `injected/engine`, one process per rank."""

from harness.matrix import Case
from harness.matrix.kinds import WorkloadKind
from harness.matrix.parameters import PARAMETERS
from harness.models import resolve_model
from harness.workloads.launch import Attachment, Process, Value, process_name, torchrun_variables

_OPTIONS = (
    "dp",
    "tp",
    "dtype",
    "max_cuda_graph_size",
    "gpu_memory_utilization",
    "max_num_seqs",
    "max_model_len",
    "max_num_batched_tokens",
    "num_prompts",
    "prompt_len",
    "prompt_logprobs",
    "output_len",
    "rounds",
)
_UNSUPPORTED = {"pp", "top_p", "temperature", "concurrency", "sleep", "restarts"}
_UNSUPPORTED |= {"images", "image_size"}


def processes(case: Case, python: str) -> list[Process]:
    params = case.params
    argv: list[Value] = [python, "-m", "vram_engine", "--model", Attachment("model")]
    argv += [f"--{name.replace('_', '-')}={params[name]}" for name in _OPTIONS if name in params]
    if params.get("expert_parallel"):
        argv.append("--expert-parallel")
    if case.graph_sizes is not None:
        argv.append(f"--cuda-graph-sizes={','.join(map(str, case.graph_sizes)) or 'eager'}")

    ranks = params.get("dp", 1) * params.get("tp", 1)
    instances = params.get("instances", 1)
    return [
        Process(
            process_name(f"rank{rank}", instance, instances),
            argv,
            torchrun_variables(rank, ranks, instance),
            rank=rank,
            instance=instance,
            # One after another: engines that profile at the same time count each other's memory.
            stage=1 + instance,
        )
        for instance in range(instances)
        for rank in range(ranks)
    ]


def _attachments(case: Case) -> dict[str, bytes]:
    config = resolve_model(case.params["model"], case.base) / "config.json"
    return {"model/config.json": config.read_bytes()}


KIND = WorkloadKind(
    PARAMETERS.keys() - _UNSUPPORTED,
    lambda case, _, python: processes(case, python),
    attachments=_attachments,
)
