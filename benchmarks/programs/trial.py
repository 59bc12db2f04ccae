"""Holds one program's figures against the oracles."""

import random
from dataclasses import dataclass

from benchmarks.programs.generator import generate, plant
from benchmarks.programs.launcher import PAGE, Launcher
from harness.compare.baseline import Baseline
from harness.compare.comparison import compare
from harness.results.model import CaseResult, Run
from harness.units import MiB

TOO_HIGH = 16 * MiB
CLOSE = 64 * MiB


@dataclass(frozen=True)
class Trial:
    seed: int
    headroom: int | None
    #: Why the headroom is a bound or unknown, if it is.
    doubt: str | None
    #: It passes beside a neighbour 16 MiB smaller than the headroom.
    safe: bool
    #: And beside a still smaller one, of a random size.
    safe_below: bool
    #: It fails beside a neighbour that is one page larger; or at most 64 MiB larger.
    exact: bool
    close: bool
    #: Each process's peak is what the emulator's ledger booked.
    matches_ledger: bool
    #: A second run gave the same figures; the gate called it the same.
    repeats: bool
    quiet: bool
    planted: str
    caught: bool


def run_trial(launcher: Launcher, seed: int) -> Trial:
    program = generate(seed)
    base = launcher.measure(program)
    assert base.status == "pass", f"program {seed} does not fit the card"
    matches_ledger = _matches_ledger(launcher, base)
    again = launcher.measure(program)
    worse, place = plant(program, seed)

    headroom = base.metrics.min_headroom_bytes
    room = headroom or 0
    exact = not launcher.passes(program, room + PAGE)
    larger = (room + CLOSE * part // 4 for part in (4, 2, 1))
    return Trial(
        seed=seed,
        headroom=headroom,
        doubt=next((note for note in base.notes if note.startswith("Headroom")), None),
        safe=launcher.passes(program, room - TOO_HIGH),
        safe_below=launcher.passes(program, room - TOO_HIGH - _distance(seed, room)),
        exact=exact,
        close=exact or not all(launcher.passes(program, size) for size in larger),
        matches_ledger=matches_ledger,
        repeats=_figures(base) == _figures(again),
        quiet=_verdict(base, again) == "same",
        planted=place,
        caught=_verdict(base, launcher.measure(worse)) == "regressed",
    )


def _distance(seed: int, room: int) -> int:
    """Between the headroom and none, but mostly near, where the allocator has to flush."""
    return int(room * random.Random(f"neighbour {seed}").random() ** 6)


def _matches_ledger(launcher: Launcher, result: CaseResult) -> bool:
    booked = {(a.pid, a.gpu): a.peak_total_bytes for a in launcher.box.ledger().accounts()}
    peaks: dict[tuple[int, int], int] = {}
    for rank in result.ranks:
        key = rank.pid, launcher.box.uuids.index(rank.gpu)
        peaks[key] = max(peaks.get(key, 0), rank.metrics.peak_device_bytes or 0)
    return all(-TOO_HIGH <= peak - booked[key] <= CLOSE for key, peak in peaks.items())


def _figures(result: CaseResult) -> object:
    clock = {"start_seconds", "seconds"}
    return [
        (rank.metrics, rank.headroom_note, [row.model_dump(exclude=clock) for row in rank.phases])
        for rank in result.ranks
    ]


def _verdict(base: CaseResult, new: CaseResult) -> str:
    def run_of(case: CaseResult) -> Run:
        names = dict.fromkeys(("run_dir", "name", "harness", "started", "box"), "programs")
        return Run(emulated=True, cases=[case], **names)

    return compare(Baseline.of(run_of(base)), run_of(new)).verdict
