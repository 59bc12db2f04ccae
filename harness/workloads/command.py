"""`kind: command`: any program, once or once per rank."""

from harness.matrix import Case, Workload
from harness.matrix.kinds import WorkloadKind
from harness.workloads.launch import Process, torchrun_variables


def processes(case: Case, workload: Workload) -> list[Process]:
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
    lambda case, workload, python: processes(case, workload),
)
