"""What test processes and the host say to each other, pickled, over a private socket."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.cluster.leases import Scope
from harness.gpus.choice import GpuChoice
from harness.gpus.inventory import Machine
from harness.matrix import Case
from harness.run.session import Options

SOCKET = "socket"


@dataclass(frozen=True)
class HostSettings:
    options: Options
    out: Path | None
    python: str | None
    stacks: bool
    #: The pytest process that the host must not outlive.
    leader: int


@dataclass(frozen=True)
class Describe:
    """Answered with a `Description`."""

    choice: GpuChoice
    #: Also say what a test's own subprocesses need to see the GPUs.
    for_subprocesses: bool = False


@dataclass(frozen=True)
class Description:
    machine: Machine
    lock_dir: Path | None
    environment: dict[str, str]


@dataclass(frozen=True)
class Work:
    """Answered with `function(runner, case, *arguments)`."""

    choice: GpuChoice
    scope: Scope | None
    group: str
    function: Callable[..., Any]
    case: Case
    arguments: tuple[Any, ...] = ()


class HostCrashed(RuntimeError):
    """The answer when the harness itself has failed. It holds the traceback."""


@dataclass(frozen=True)
class Stop:
    """Answered, once everything is gone, with the run if there was one."""
