"""The record of a workload kind. Each is the `KIND` of one module in `workloads/`."""

from __future__ import annotations

import functools
import importlib
import pkgutil
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING

from harness.units import GiB

if TYPE_CHECKING:
    from harness.matrix import Case, Workload
    from harness.workloads.launch import Process, Value


@dataclass(frozen=True)
class WorkloadKind:
    #: The names in `PARAMETERS` that it understands.
    parameters: Collection[str]
    #: From the case, its filled workload and the interpreter.
    processes: Callable[[Case, Workload, str], list[Process]]
    environment: Callable[[Case], dict[str, Value]] = lambda case: {}
    #: Files that travel with the launch, by relative path.
    attachments: Callable[[Case], dict[str, bytes]] = lambda case: {}
    #: The package of an outside engine, which also takes `engine_args` and `compile_cache`.
    package: str | None = None
    #: Resident memory per rank with dummy weights, rounded up.
    host_memory: int = GiB
    #: Whether it takes `mode: server`.
    serves: bool = False
    #: A parameter of the case that it cannot honour, and why.
    misfit: Callable[[Case], tuple[str, str] | None] = lambda case: None


@functools.cache
def workload_kinds() -> dict[str, WorkloadKind]:
    """By their modules' names. They are looked up, not imported, so a new one needs no list."""
    package = importlib.import_module("harness.workloads")
    names = (module.name for module in pkgutil.iter_modules(package.__path__))
    modules = {name: importlib.import_module(f"{package.__name__}.{name}") for name in names}
    return {name: module.KIND for name, module in modules.items() if hasattr(module, "KIND")}


def kinds_where(holds: Callable[[WorkloadKind], object]) -> str:
    """For a message, such as "`kind: command` or `kind: vllm`"."""
    return " or ".join(f"`kind: {name}`" for name, kind in workload_kinds().items() if holds(kind))
