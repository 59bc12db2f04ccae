"""Opens the GPUs that an invocation's options ask for, and closes them again."""

import itertools
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness.cache import key_of
from harness.cluster.node import NodeSettings
from harness.cluster.pool import LocalPool, Pool
from harness.cluster.ray_start import is_connected, joined_cluster, private_cluster
from harness.cluster.scratch import Scratch
from harness.cluster.staging import workload_environ
from harness.emulator import parse_box
from harness.errors import BadInput
from harness.gpus.choice import GpuChoice
from harness.gpus.inventory import Machine
from harness.matrix import Case, Matrix
from harness.workloads.planner import Planner

DEFAULT_BOX = "4xL4"
_STEERING = re.compile(
    r"(PYTORCH|TORCH\w*|VLLM|SGLANG|NCCL|CUBLAS|CUDA)_(?!VISIBLE|\w*(KEY|PORT))|PYTHONPATH$"
)


@dataclass(frozen=True)
class Options:
    """Where and how cases run. Each field is the command-line option of that name."""

    emulate: str | None = None
    real: bool = False
    ray_address: str | None = None
    #: Seconds to wait for someone else's memory to leave a GPU. None accepts a dirty one.
    dirty_wait: float | None = 30.0
    python: str | None = None
    out: Path | str | None = None
    resume: bool = False
    stacks: bool = False
    jobs: int | None = None

    def choice(self, matrix: Matrix | None = None) -> GpuChoice:
        """Real GPUs, or the box to emulate."""
        if self.emulate and self.real:
            raise BadInput("--emulate and --real contradict each other; pass one")
        forced = parse_box(self.emulate, Path.cwd()) if self.emulate else None
        if matrix is None:
            return GpuChoice.of(forced, self.real, parse_box(DEFAULT_BOX, Path.cwd()))
        try:
            fallback = parse_box(matrix.emulate, matrix.path.parent)
        except BadInput as error:
            raise matrix.error("emulate", str(error)) from error
        return GpuChoice.of(forced, self.real, fallback)


class Session:
    """Knows the machine at once, and starts Ray only when `pool` is first asked for."""

    def __init__(
        self, options: Options, choice: GpuChoice, stack: ExitStack, ray_gpus: int | None = None
    ) -> None:
        self._ray_gpus = ray_gpus
        self._options = options
        self._stack = stack
        self.choice = choice
        self._pool: Pool | None = None
        if options.ray_address:
            self._settings = NodeSettings(choice, dirty_wait=options.dirty_wait)
            self.local = None
        else:
            box = stack.enter_context(closing(Scratch())).path / "box"
            self._settings = NodeSettings(choice, workload_environ(), box, options.dirty_wait)
            self.local = stack.enter_context(closing(LocalPool(self._settings)))

    @property
    def machines(self) -> list[Machine]:
        return (self.local or self.pool).machines

    @property
    def pool(self) -> Pool:
        if self._pool is None:
            address = self._options.ray_address
            if not is_connected():  # Several boxes of one invocation share a cluster.
                start = (
                    joined_cluster(address)
                    if address
                    else private_cluster(max(self._ray_gpus or 0, self.widest))
                )
                self._stack.enter_context(start)
            from harness.cluster.ray_pool import RayPool

            self._pool = self._stack.enter_context(closing(RayPool(self._settings, not address)))
        return self._pool

    def check_workloads(self, cases: Iterable[Case], planner: Planner) -> None:
        """Refuse what cannot start here, and build the emulator, before any case runs."""
        for case, node in itertools.product(cases, (self.local or self.pool).nodes):
            try:
                node.check(planner.launch(case, node))
            except BadInput as error:
                if self.local:
                    raise
                raise BadInput(f"on {node.machine().host}: {error}") from error

    @property
    def widest(self) -> int:
        """The most GPUs that one case can have."""
        return max(len(machine.gpus) for machine in self.machines)

    @property
    def emulated(self) -> bool:
        return any(machine.emulated for machine in self.machines)

    @property
    def box(self) -> str:
        """The GPUs in short, such as `4xL4`."""
        names = (f"{len(m.gpus)}x{m.gpus[0].name.removeprefix('NVIDIA ')}" for m in self.machines)
        return " + ".join(names)

    @property
    def identity(self) -> str:
        """A hash of the cards, the driver, the profile and the variables that steer workloads."""
        cards = sorted({(m.driver, gpu.name, gpu.total) for m in self.machines for gpu in m.gpus})
        profile = self.choice.box.profile.constants() if self.emulated and self.choice.box else None
        steering = {name: value for name, value in os.environ.items() if _STEERING.match(name)}
        return key_of(cards, profile, steering)

    @property
    def notice(self) -> str | None:
        if self.emulated and not self.choice.forced:
            return f"No NVIDIA driver is installed, so this runs on an emulated {self.choice.box}."
        lines = [
            why if self.local else f"On {machine.host}, {why}"
            for machine in self.machines
            for why in machine.left_out
        ]
        return "\n".join(lines) or None


@contextmanager
def open_session(options: Options, matrix: Matrix | None = None) -> Iterator[Session]:
    with ExitStack() as stack:
        yield Session(options, options.choice(matrix), stack)
