"""A run's results. Sizes are bytes; what was not measured is None, never 0."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from harness.metrics import Metrics
from harness.results.changes import Comparison, LineRow
from harness.results.culprits import Creep, Culprit, HiddenStep, Revision
from harness.results.failure import Failure
from harness.results.lifetime import (
    HeldLine,
    Leak,
    MeasuredFixture,
    MeasuredTest,
    TimelineMark,
    TimelinePoint,
    TrainingMemory,
)
from harness.status import Status
from harness.units import magnitude

SCHEMA = 1


def _ordered(value: object) -> object:
    magnitude(value)
    return value


#: A value of a searched parameter.
AxisValue = Annotated[Any, AfterValidator(_ordered)]


class GraphRow(BaseModel):
    """One capture size in one mode and phase; or one graph, where the size is unknown."""

    size: int | None
    mode: str | None
    phase: str
    count: int
    pool_bytes: int
    driver_bytes: int


class PhaseRow(BaseModel):
    """A stretch of one phase. Memory is as the phase left it."""

    phase: str
    #: Since the launch.
    start_seconds: float
    seconds: float
    allocated_bytes: int
    reserved_bytes: int
    non_torch_bytes: int
    #: The phase's own. None if it hides under an earlier peak, and the allocator's history is lost.
    peak_allocated_bytes: int | None
    min_headroom_bytes: int | None
    #: Cache that live tensors pinned, outside private pools, when the phase held the most.
    fragmentation_bytes: int | None = None


class RankResult(BaseModel):
    """One engine's use of one GPU from one process."""

    rank: int
    #: The GPU's UUID.
    gpu: str
    pid: int
    #: The launched process that this one is or descends from; its log is `logs/NAME.log`.
    process: str
    instance: int = 0
    #: Counts the engines that a command started one after another on this GPU.
    engine: int = 0
    capacity_bytes: int
    #: The most that other processes held on this GPU.
    neighbour_bytes: int
    #: NVML hid process ids, so the process's memory is the whole device's growth.
    whole_device: bool = False
    metrics: Metrics
    #: The true headroom, here and in the phases, is at least what is given.
    headroom_bound: bool = False
    #: Why the headroom is a bound, or None.
    headroom_note: str | None = None
    phases: list[PhaseRow]
    graphs: list[GraphRow]
    #: `graph_bytes` less its rows: what the capture phase added between captures.
    graph_remainder_bytes: int | None = None
    #: What the engine said about itself, beyond the metrics.
    engine_figures: dict[str, int | None] = {}
    #: OOM errors that the workload caught and survived.
    caught_ooms: int = 0
    #: With `--stacks`, largest first.
    lines: list[LineRow] = []
    #: How many rounds ended.
    rounds: int = 0
    #: The parts of `leak_bytes`, if it is above 0.
    leak: Leak | None = None
    #: Without rounds: by how much what was held rose in the later part, if it rose all through it.
    steady_growth_bytes: int = 0
    #: The lines that held the most when the most was allocated, largest first.
    peak_lines: list[HeldLine] = []
    #: The lines that hold `retained_bytes`, largest first.
    retained_lines: list[HeldLine] = []
    training: TrainingMemory | None = None
    #: Bounded in length. The highest points survive.
    timeline: list[TimelinePoint] = []
    #: Bounded in length too.
    marks: list[TimelineMark] = []


class Environment(BaseModel):
    """What must be the same for two results to be comparable."""

    emulated: bool
    gpu: str
    gpu_bytes: int
    driver: str
    host: str
    python: str | None = None
    torch: str | None = None
    cuda: str | None = None
    engine: str | None = None
    #: Variables that change what the engine allocates.
    engine_variables: dict[str, str] = {}
    #: As observed: cold if anything had to be compiled. None where nothing is.
    compile_cache: Literal["cold", "warm"] | None = None
    #: PYTORCH_ALLOC_CONF, under either of its names.
    allocator: str | None = None
    commit: str | None = None
    #: Tracked files differed from that commit.
    dirty: bool = False
    #: The name of the device profile, where the card is emulated.
    profile: str | None = None
    #: The release that lent the commit its compiled parts and dependencies, as `vllm==0.9.0`.
    borrowed: str | None = None
    #: The case's own `box`, such as `1xH100`, on which it was emulated.
    box: str | None = None


class Finding(BaseModel):
    """A reason for exit code 1."""

    kind: Literal["status", "budget", "regression"]
    message: str
    metric: str | None = None


class Tolerance(BaseModel):
    absolute: int | None = None
    relative: float | None = None


class Limits(BaseModel):
    """A metric's budget."""

    min: int | None = None
    max: int | None = None

    def broken_by(self, value: int) -> int | None:
        """The limit that the value is beyond, if any."""
        if self.max is not None and value > self.max:
            return self.max
        return self.min if self.min is not None and value < self.min else None


class CaseResult(BaseModel):
    id: str
    #: The matrix that it came from, in a run that holds several.
    group: str | None = None
    params: dict[str, Any]
    status: Status
    expected: Status = "pass"
    emulated: bool
    failure: Failure | None = None
    metrics: Metrics = Metrics()
    #: The case was cut short, so it would have needed at least these figures.
    lower_bound: bool = False
    #: The true headroom is at least what is given. A note says why.
    headroom_bound: bool = False
    #: A bisect ended it once its metric was known, so the metrics that come later are None.
    stopped_early: bool = False
    #: Emulated, and so near the edge that the emulator's error could turn the verdict round.
    marginal: bool = False
    emulator_error_bytes: int | None = None
    #: Whether the emulated card's profile has been held against real figures.
    profile_checked: bool | None = None
    ranks: list[RankResult] = []
    #: The lines that hold `leak_bytes` on the rank where it is largest, largest first.
    leaks: list[HeldLine] = []
    #: Where the command is pytest, in the order that they ran.
    tests: list[MeasuredTest] = []
    fixtures: list[MeasuredFixture] = []
    findings: list[Finding] = []
    #: The matrix's, by metric or `default`, so that `compare` needs no matrix.
    tolerances: dict[str, Tolerance] = {}
    #: The matrix's, by metric.
    budgets: dict[str, Limits] = {}
    #: Each metric's spread over `--repeat` runs.
    noise: dict[str, int] = {}
    #: What a reader should know before trusting the figures, or why the case was skipped.
    notes: list[str] = []
    #: CUDA calls that the emulator let pass without knowing what they do to memory.
    unknown_calls: list[str] = []
    #: The names of the emulator's stand-ins that the workload used.
    stand_ins: list[str] = []
    environment: Environment | None = None
    seconds: float | None = None
    #: Of what was run. A result is reused only for the same.
    fingerprint: str | None = None
    #: Logs and events, relative to the run folder.
    folder: str | None = None

    @property
    def emulator_limit(self) -> str | None:
        """Why its failure is likely the emulator's own, if it is."""
        return self.failure.emulator_limit if self.failure else None

    @property
    def inconclusive(self) -> bool:
        """The emulator could not run it, and the matrix did not expect that."""
        return bool(self.emulator_limit) and self.status != self.expected


class Probe(BaseModel):
    """One point of a search. The whole result is `result.json` in its folder."""

    #: What the search set. None is the engine's default.
    params: dict[str, Any]
    status: Status
    #: Counts the repeats of one point.
    attempt: int = 0
    #: An earlier launch had the answer, so this cost nothing.
    reused: bool = False
    marginal: bool = False
    failure: Failure | None = None
    metrics: Metrics = Metrics()
    #: The metric that a bisect follows, on the rank that it follows, as the gate reads it.
    figure: int | None = None
    environment: Environment | None = None
    seconds: float | None = None
    folder: str | None = None


class Search(BaseModel):
    #: The case's id, less what is searched.
    case: str
    group: str | None = None
    emulated: bool
    #: Those started for this search; reused probes are not counted.
    launches: int = 0
    #: Why there is no answer, if there is none.
    inconclusive: str | None = None
    #: In the order that they were asked for.
    probes: list[Probe] = []
    notes: list[str] = []
    #: The run folder that holds it. Not stored, since a folder can move.
    run_dir: str | None = Field(default=None, exclude=True)


class Boundary(BaseModel):
    """Two neighbouring values, both of which were run. `last_pass` may be the higher one."""

    case: str
    param: str
    last_pass: AxisValue
    first_fail: AxisValue
    #: At `last_pass`.
    headroom_bytes: int | None
    kv_tokens: int | None
    #: At `first_fail`.
    failure: Failure | None
    emulated: bool
    #: The emulator's error could turn one of the two verdicts round.
    marginal: bool = False


class BoundarySearch(Search):
    kind: Literal["boundary"] = "boundary"
    param: str
    low: AxisValue
    high: AxisValue
    #: How many values there are from `low` to `high`.
    values: int
    repeat: int = 1
    #: One; two for a window, lower first; none if inconclusive.
    boundaries: list[Boundary] = []


class ParamsBisect(Search):
    kind: Literal["params"] = "params"
    #: The keys that differ. None is the engine's default.
    good: dict[str, Any]
    bad: dict[str, Any]
    metric: str | None = None
    #: The worst value of the metric that counts as good.
    limit: int | None = None
    margin_bytes: int = 0
    #: The smallest set of keys that turns good into bad.
    causes: list[str] = []
    #: Further sets that do so without all of those.
    other_causes: list[list[str]] = []
    #: Changes to the bad setting. Each is enough alone, and was run.
    fixes: list[dict[str, Any]] = []


class RevisionBisect(Search):
    """Each probe's `params` has its `revision`, beside any setting that made both ends fit."""

    kind: Literal["commits", "releases"]
    #: The repository or the package.
    subject: str
    good: str
    bad: str
    #: How many revisions lie on the line, with both ends.
    count: int
    #: No metric was asked for, so the one that explains the OOM is followed.
    by_status: bool
    metric: str | None = None
    #: The largest change that did not count, and the spread between launches of one revision.
    threshold: int | None = None
    noise: int = 0
    #: The ends and all that was tried.
    revisions: list[Revision] = []
    #: The steps that go the same way as the ends. Oldest first, after a change of status.
    culprits: list[Culprit] = []
    #: The steps that go the other way.
    reversals: list[Culprit] = []
    creep: list[Creep] = []
    hidden: list[HiddenStep] = []


AnySearch = Annotated[BoundarySearch | ParamsBisect | RevisionBisect, Field(discriminator="kind")]


class Invocation(BaseModel):
    """What a command needs to launch a run's cases again."""

    #: From the top of the checkout, if it is inside.
    matrix: str
    #: The values of the options of the same names. `settings` is `--set`.
    settings: list[str] = []
    emulate: str | None = None
    python: str | None = None


class Run(BaseModel):
    model_config = ConfigDict(populate_by_name=True)

    version: int = Field(default=SCHEMA, alias="schema")
    run_dir: str
    name: str
    harness: str
    started: str
    emulated: bool
    #: The GPUs in short, such as `4xL4`.
    box: str
    cases: list[CaseResult] = []
    searches: list[AnySearch] = []
    #: With `--baseline`.
    comparison: Comparison | None = None
    #: Where the cases came from one matrix file.
    invocation: Invocation | None = None

    def to_json(self) -> str:
        return self.model_dump_json(by_alias=True, indent=1)
