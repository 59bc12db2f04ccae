"""The processes that run one case. A launch is plain data, and can travel to any node."""

from dataclasses import dataclass, field
from pathlib import Path

from harness.matrix.workload import FREE_PORT


@dataclass(frozen=True)
class Port:
    """A free port, which the node picks. The same name is the same port."""

    name: str
    #: The value, in which `FREE_PORT` stands for the number.
    within: str = FREE_PORT


#: What `FREE_PORT` stands for in plain text.
SERVER_PORT = "server-0"


@dataclass(frozen=True)
class Attachment:
    """The path, on the node, of something in the launch's own folder."""

    path: str


@dataclass(frozen=True)
class Cached:
    """The path of a folder in the node's cache, which outlives the launch."""

    name: str


Value = str | Port | Attachment | Cached


@dataclass(frozen=True)
class Process:
    #: Also names its log.
    name: str
    argv: list[Value]
    env: dict[str, Value] = field(default_factory=dict)
    #: None where it starts workers of its own, whose ranks then follow from their GPUs.
    rank: int | None = None
    instance: int = 0
    #: A stage starts when the earlier ones have called `vram_probe.hold()` or exited.
    stage: int = 1
    probed: bool = True
    #: The programs that it is there to start, the one that uses the GPUs first.
    programs: tuple[str, ...] = ()
    #: For a `python -m` command: modules that may be imported ahead of it, without its own `env`.
    #: `MODULE:FUNCTION` also calls a function that caches its result.
    preload: tuple[str, ...] = ()


@dataclass(frozen=True)
class Launch:
    processes: list[Process]
    gpus: int
    python: str
    #: A package that the interpreter must have.
    needs: str | None = None
    env: dict[str, Value] = field(default_factory=dict)
    #: None is an empty folder on the node.
    cwd: Path | None = None
    #: The user chose the interpreter, so its folder leads PATH.
    activate: bool = False
    #: File contents, by relative path.
    attachments: dict[str, bytes] = field(default_factory=dict)
    timeout: float | None = None
    #: Descriptors on which to repeat stdout and stderr. Also gives the processes our stdin.
    echo: tuple[int, int] | None = None
    #: A metric. Once every rank has measured it, the launch is ended.
    until: str | None = None
    #: What was assumed in planning it, for the result.
    notes: tuple[str, ...] = ()


def torchrun_variables(rank: int, world_size: int, instance: int = 0) -> dict[str, Value]:
    return {
        "RANK": str(rank),
        "LOCAL_RANK": str(rank),
        "ROLE_RANK": str(rank),
        "GROUP_RANK": "0",
        "WORLD_SIZE": str(world_size),
        "LOCAL_WORLD_SIZE": str(world_size),
        "ROLE_WORLD_SIZE": str(world_size),
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": Port(f"master-{instance}"),
    }


def process_name(name: str, instance: int, instances: int) -> str:
    return f"instance{instance}-{name}" if instances > 1 else name
