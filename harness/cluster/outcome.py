"""How a launch's processes ended."""

from dataclasses import dataclass, field

from harness.emulator.reads import DeviceRead
from harness.gpus.inventory import Gpu, Machine


@dataclass(frozen=True)
class Exit:
    name: str
    pid: int | None
    #: Negative for a signal.
    code: int
    time: float
    #: We ended it, because a peer had failed or time was up.
    stopped: bool = False
    #: Why it could not be started.
    error: str | None = None


@dataclass(frozen=True)
class Outcome:
    machine: Machine
    gpus: tuple[Gpu, ...]
    started: float
    ended: float
    exits: list[Exit]
    timed_out: bool
    #: How many processes the kernel killed for lack of host memory meanwhile.
    host_oom_kills: int
    unknown_calls: list[str]
    #: We ended it, because the metric that it was launched for was known.
    stopped_early: bool = False
    #: The processes that had finished their program, and then hung on the way out.
    hung_at_exit: tuple[int, ...] = ()
    #: The names of the emulator's stand-ins that were used.
    stand_ins: list[str] = field(default_factory=list)
    #: Where it read values that the emulator never computed.
    reads: list[DeviceRead] = field(default_factory=list)


@dataclass(frozen=True)
class Progress:
    """What a launch wrote since it was last asked. Nodes need share no file system."""

    #: New bytes, by path within the case's folder.
    chunks: dict[str, bytes]
    #: Set in the last message.
    outcome: Outcome | None
