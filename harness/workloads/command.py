"""`kind: command`: any program, once or once per rank, and under load if it is a server."""

from harness.matrix import Case, Workload
from harness.matrix.kinds import WorkloadKind
from harness.workloads.launch import Process, torchrun_variables
from harness.workloads.serving import under_load


def processes(case: Case, workload: Workload, python: str = "python3") -> list[Process]:
    if workload.ready:
        ranks = case.gpus if workload.launch == "per_rank" else None
        server = Process(
            "command", list(workload.run), torchrun_variables(0, ranks) if ranks else {}
        )
        rounds = case.params.get("rounds", 1) if workload.load else 0
        return [under_load(server, python, workload.ready, workload.load, rounds, ranks)]
    if workload.launch == "once":
        return [Process("command", list(workload.run))]
    return [
        Process(f"rank{rank}", list(workload.run), torchrun_variables(rank, case.gpus), rank)
        for rank in range(case.gpus)
    ]


KIND = WorkloadKind(
    (
        "dp",
        "tp",
        "pp",
        "gpus",
        "cotenant",
        "cuda_graph_sizes",
        "max_cuda_graph_size",
        "gpu_memory_utilization",
    ),
    processes,
    serves=True,
)
