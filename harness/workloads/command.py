"""`kind: command`: any program, once or once per rank."""

from harness.matrix import Case, Workload
from harness.workloads.launch import Process, torchrun_variables


def processes(case: Case, workload: Workload) -> list[Process]:
    if workload.launch == "once":
        return [Process("command", list(workload.run))]
    return [
        Process(f"rank{rank}", list(workload.run), torchrun_variables(rank, case.gpus), rank)
        for rank in range(case.gpus)
    ]
