"""Opens a session for each box that cases name, and one for the cases that name none."""

import os
from collections.abc import Iterable, Sequence
from contextlib import ExitStack

from harness.cluster.pool import Pool
from harness.emulator import BoxSpec
from harness.errors import BadInput
from harness.gpus.choice import GpuChoice
from harness.matrix import Case, Matrix
from harness.matrix.checks import box_of, check_gpus
from harness.run.session import Options, Session
from harness.workloads.planner import Planner


def own_choice(case: Case, options: Options) -> GpuChoice:
    """The GPUs of a case that has a `box`. Raises if the options rule them out."""
    cause = f"case {case.id} has box={case.box}, which is always emulated"
    if options.real:
        raise BadInput(
            f"{cause}, and --real forbids emulation. Drop --real, or add --set box=null to run "
            "it on this machine's GPUs."
        )
    if options.ray_address:
        raise BadInput(
            f"{cause} on this machine, so it cannot run on a Ray cluster. Drop --ray-address, "
            "or add --set box=null."
        )
    return GpuChoice(box_of(case), forced=True)


class Sessions:
    """Those that some cases need. They share one Ray cluster."""

    def __init__(
        self, options: Options, matrix: Matrix, cases: Sequence[Case], stack: ExitStack
    ) -> None:
        self._options = options
        usual = options.choice(matrix)
        examples = {case.box: case for case in cases}
        choices = {box: own_choice(case, options) for box, case in examples.items() if box}
        #: Whether any case has a box of its own.
        self.named = bool(choices)
        specs = [choice.box for choice in choices.values()]
        if self.named and None in examples:
            specs.append(_emulated(usual, examples[None]))
        #: The most GPUs in use at once. Emulated ones share the host's cores.
        self.seats = _seats([spec.count for spec in specs if spec]) if self.named else None
        #: By `Case.box`.
        self.by_box: dict[str | None, Session] = {
            box: Session(options, choices[box] if box else usual, stack, self.seats)
            for box in examples or [None]
        }
        self.first = next(iter(self.by_box.values()))

    @property
    def label(self) -> str:
        """The GPUs in short, such as `1xL4, 1xH100`."""
        names = (str(each.choice.box) if box else each.box for box, each in self.by_box.items())
        return ", ".join(dict.fromkeys(names))

    @property
    def notice(self) -> str | None:
        if None in self.by_box:
            return self.by_box[None].notice
        if self._options.emulate:
            return (
                f"Each case has a box of its own, so --emulate {self._options.emulate} is unused."
            )
        return None

    @property
    def identities(self) -> dict[str | None, str]:
        return {box: session.identity for box, session in self.by_box.items()}

    @property
    def pools(self) -> dict[str | None, Pool]:
        return {box: session.pool for box, session in self.by_box.items()}

    @property
    def cards(self) -> list[tuple[str, str | None]]:
        """Each GPU's name, and the profile that emulates it."""
        machines = (machine for session in self.by_box.values() for machine in session.machines)
        return [(gpu.name, machine.profile) for machine in machines for gpu in machine.gpus]

    def check_fits(self, cases: Iterable[Case]) -> None:
        for case in cases:
            check_gpus(case, self.by_box[case.box].widest)

    def check_workloads(self, cases: Sequence[Case], planner: Planner) -> None:
        for box, session in self.by_box.items():
            session.check_workloads((case for case in cases if case.box == box), planner)


def _emulated(choice: GpuChoice, case: Case) -> BoxSpec:
    if (spec := choice.decide()) is None:
        raise BadInput(
            f"case {case.id} has no box and would run on this machine's GPUs, beside cases that "
            "are emulated. One run holds one kind: give it a box, add --emulate, or choose with -k."
        )
    return spec


def _seats(counts: Sequence[int]) -> int:
    return max(*counts, min(sum(counts), len(os.sched_getaffinity(0))))
