"""What the kinds that start an outside engine have in common."""

from collections.abc import Callable
from typing import Any

from harness.matrix import Case, Workload
from harness.matrix.parameters import ENGINE_ARGS
from harness.workloads.launch import Process, process_name

_REHEARSAL = {"rehearsal": True, "rounds": None, "sleep": 0, "restarts": 0}


def with_engine_args(arguments: dict[str, Any], case: Case) -> dict[str, Any]:
    """`arguments`, overruled by the case's `engine_args`. A dotted name is a table's entry."""
    for name, value in case.params.items():
        if name.startswith(ENGINE_ARGS):
            *parents, leaf = name.removeprefix(ENGINE_ARGS).split(".")
            table = arguments
            for parent in parents:
                table = table.setdefault(parent, {})
            table[leaf] = value
    return arguments


def each_start(
    case: Case,
    workload: Workload,
    first: Process,
    start: Callable[[Process, dict[str, Any]], list[Process]],
) -> list[Process]:
    """The processes of the unmeasured start that warms the compile cache, and of each instance.

    `first` has the name and the interpreter. `start` completes a copy of it, and also gets what
    that engine is to do in its life.
    """
    params = case.params
    life = {
        "rounds": params.get("rounds"),
        "sleep": params.get("sleep", 0),
        "restarts": params.get("restarts", 0),
        "rehearsal": False,
    }
    if workload.round and workload.mode != "server":  # That function's calls are the rounds.
        life["rounds"] = None
    found = []
    if workload.compile_cache == "warm":
        found += start(Process("rehearsal", first.argv, probed=False), _REHEARSAL)
    instances = params.get("instances", 1)
    for instance in range(instances):
        name = process_name(first.name, instance, instances)
        found += start(Process(name, first.argv, instance=instance, stage=2 + instance), life)
    return found
