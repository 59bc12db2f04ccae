"""Memory over a process's life: what it looked like, what grew, and who held it."""

from typing import Literal

from pydantic import BaseModel

from harness.results.changes import LineRow


class HeldLine(LineRow):
    """What one Python line had allocated that was still alive. In a leak, `bytes` is per round."""

    tensors: int | None = None
    #: As `file:line`, the nearest call that led to it from code that is not an installed package.
    caller: str | None = None


class TimelinePoint(BaseModel):
    #: Since the launch.
    seconds: float
    allocated_bytes: int
    reserved_bytes: int
    non_torch_bytes: int


class TimelineMark(BaseModel):
    """The end of a round, the start of a phase or test, or an allocation that was refused."""

    seconds: float
    kind: Literal["phase", "round", "test", "oom"]
    #: The phase (empty for none), the round's number, the test's id, or `caught` or `fatal`.
    label: str


class Leak(BaseModel):
    """Growth per round of what is held between rounds."""

    #: With the pools of CUDA graphs.
    tensor_bytes: int = 0
    non_torch_bytes: int = 0
    pinned_host_bytes: int = 0
    #: Until the card is full. None if only the host's memory grows.
    rounds_left: int | None = None
    #: Largest first.
    lines: list[HeldLine] = []

    @property
    def total_bytes(self) -> int:
        return self.tensor_bytes + self.non_torch_bytes + self.pinned_host_bytes


class TrainingMemory(BaseModel):
    """The parts of a training step, each at its largest."""

    parameter_bytes: int
    gradient_bytes: int
    optimizer_bytes: int
    #: What the forward pass had added when the backward pass began.
    activation_bytes: int


class MeasuredTest(BaseModel):
    """One test of a pytest suite. Its fixtures' memory is not in it."""

    nodeid: str
    #: Above what was held when the test began.
    peak_bytes: int
    retained_bytes: int
    #: The lines that hold `retained_bytes`, largest first.
    leaks: list[HeldLine] = []


class MeasuredFixture(BaseModel):
    """A fixture that allocated, at its largest over the times that it was set up."""

    name: str
    scope: str
    held_bytes: int
    #: What outlasted its teardown, over all of those times.
    retained_bytes: int
    leaks: list[HeldLine] = []
