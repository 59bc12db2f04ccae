"""Prints how headroom and the gate fare on random programs, and each seed that falls short."""

import argparse
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

from benchmarks.programs.launcher import Launcher
from benchmarks.programs.trial import Trial, run_trial

#: The ledger keeps dead processes' accounts, and gets slower to read.
_PROGRAMS_PER_BOX = 100
#: What is counted, and the share of programs for which it must hold.
_CLAIMS: dict[str, tuple[Callable[[Trial], bool], float]] = {
    "passes beside a neighbour 16 MiB under the headroom": (lambda t: t.safe, 1),
    "passes beside a smaller one, of a random size": (lambda t: t.safe_below, 0),
    "fails beside one at most 64 MiB over": (lambda t: t.close, 0.95),
    "fails beside one 2 MiB over": (lambda t: t.exact, 0),
    "is within 64 MiB, or marked": (lambda t: t.close or bool(t.doubt), 1),
    "peak agrees with the ledger": (lambda t: t.matches_ledger, 1),
    "a second run gives the same figures": (lambda t: t.repeats, 0),
    "the gate is quiet on the second run": (lambda t: t.quiet, 1),
    "the gate catches the planted 64 MiB": (lambda t: t.caught, 1),
}


def trials(seeds: range, python: str) -> Iterator[Trial]:
    for start in range(0, len(seeds), _PROGRAMS_PER_BOX):
        with (
            tempfile.TemporaryDirectory() as folder,
            closing(Launcher(Path(folder), python)) as launcher,
        ):
            for seed in seeds[start : start + _PROGRAMS_PER_BOX]:
                yield run_trial(launcher, seed)


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.programs", description=__doc__)
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0, help="the first program's")
    parser.add_argument("--python", default=sys.executable, help="one with another PyTorch")
    parser.add_argument("--minutes", type=float, default=float("inf"), help="stop early")
    options = parser.parse_args()
    done, deadline = [], time.monotonic() + 60 * options.minutes
    for trial in trials(range(options.seed, options.seed + options.count), options.python):
        done.append(trial)
        if not all(holds(trial) for holds, _ in _CLAIMS.values()):
            print(trial, file=sys.stderr, flush=True)
        if time.monotonic() > deadline:
            break
    count, missed = len(done), False
    for claim, (holds, share) in _CLAIMS.items():
        held = sum(map(holds, done))
        missed |= held < share * count
        print(f"{held:5} of {count}  {claim}{'  MISSED' * (held < share * count)}")
    for doubt, times in Counter(trial.doubt for trial in done if trial.doubt).most_common():
        print(f"{times:5} of {count}  {doubt}")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
