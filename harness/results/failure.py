"""Why a case, or the job behind a log, failed."""

from typing import Literal

from pydantic import BaseModel

from harness.results.lifetime import HeldLine
from harness.status import FailureKind

Phase = Literal[
    "load",
    "profile",
    "kv_cache",
    "capture",
    "warmup",
    "serve",
    "sleep",
    "wake",
    "shutdown",
    "unknown",
]


class Holders(BaseModel):
    """Who had the card's memory at the failure. The parts that are known do not overlap."""

    weights_bytes: int | None = None
    kv_cache_bytes: int | None = None
    #: Private pools, and the driver's share where the probe saw it.
    graph_bytes: int | None = None
    #: In training, where the parameters count as weights.
    gradient_bytes: int | None = None
    optimizer_bytes: int | None = None
    activation_bytes: int | None = None
    #: Live tensors that are not counted above.
    tensor_bytes: int | None = None
    #: Reserved by PyTorch but not allocated.
    fragmentation_bytes: int | None = None
    non_torch_bytes: int | None = None
    neighbour_bytes: int | None = None


class Failure(BaseModel):
    kind: FailureKind
    phase: Phase = "unknown"
    rank: int | None = None
    #: Which of the engines that ran one after another on that rank, as in `RankResult.engine`.
    engine: int | None = None
    requested_bytes: int | None = None
    free_bytes: int | None = None
    capacity_bytes: int | None = None
    #: The GPU's number as the failing process saw it.
    device: int | None = None
    graph_size: int | None = None
    graph_mode: str | None = None
    #: The error itself, on one line.
    message: str = ""
    #: Where the verdict comes from. The probe outranks the log, and the log the exit status.
    evidence: Literal["probe", "log", "exit"] = "log"
    #: What the evidence leaves open, if anything.
    doubt: str | None = None
    #: Why this is likely the emulator's failure and not the workload's, if it is.
    emulator_limit: str | None = None
    #: The message's line in the log.
    line: int | None = None
    holders: Holders | None = None
    #: How much of `holders` belongs to earlier engines in the failing process.
    earlier_engine_bytes: int | None = None
    #: The lines that held the most, largest first.
    lines: list[HeldLine] = []
    #: The test that was running.
    test: str | None = None
    advice: list[str] = []

    def is_on(self, rank: int, engine: int) -> bool:
        """Whether it happened on this rank of this engine."""
        return self.rank == rank and self.engine in (None, engine)
