"""How fast `trend` reads a long history, and how well it finds what was put into one.

    python benchmarks/trend.py speed DIR [COMMITS] [CASES]
    python benchmarks/trend.py detection [FIRST_SEED] [SEEDS]

The figures are generated, and no GPU is involved. `speed` writes about 6 GB into DIR, or reads
what it wrote there before.
"""

import json
import random
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

import harness
from harness import GiB, MiB

PHASES = ("init", "load", "profile", "kv_cache", "capture", "warmup", "serve")
#: What a launch adds to the true figure, in MiB.
NOISES: dict[str, Callable[[random.Random], float]] = {
    "none": lambda _: 0,
    "driver's 2 MiB steps": lambda draw: 2 * draw.randint(-1, 1),
    "normal, 4 MiB": lambda draw: draw.gauss(0, 4),
    "uniform, 15 MiB": lambda draw: draw.uniform(-15, 15),
    "normal, 12 MiB": lambda draw: draw.gauss(0, 12),
}


def _stored(rows: list[dict[str, Any]]) -> msgspec.Raw:
    """As deeply indented as in a run's file."""
    return msgspec.Raw(json.dumps(rows, indent=1).replace("\n", "\n     ").encode())


#: As many points as a timeline may have, and vLLM's 67 graph sizes.
_HELD = {"allocated_bytes": 18 * GiB, "reserved_bytes": 19 * GiB, "non_torch_bytes": 400 * MiB}
_GRAPH = {"mode": "full", "phase": "capture", "count": 1, "pool_bytes": MiB, "driver_bytes": MiB}
BULK = {
    "timeline": _stored([{"seconds": n * 0.123457, **_HELD} for n in range(240)]),
    "graphs": _stored([{"size": size, **_GRAPH} for size in range(1, 68)]),
}


def commits_in(folder: Path, count: int) -> list[str]:
    git = ["git", "-C", str(folder)]
    subprocess.run([*git, "init", "--quiet", "--initial-branch=main"], check=True)
    entry = "commit refs/heads/main\ncommitter B <b@b.invalid> {} +0000\ndata <<.\nChange {}\n.\n"
    script = "".join(entry.format(1_700_000_000 + 3600 * n, n) for n in range(count))
    subprocess.run([*git, "fast-import", "--quiet"], input=script, text=True, check=True)
    return subprocess.check_output([*git, "rev-list", "--reverse", "main"], text=True).split()


def rank_of(number: int, activations: int, outside: int) -> dict[str, Any]:
    headroom = 2 * GiB - activations - outside
    metrics = {
        "weights_bytes": 6 * GiB,
        "kv_cache_bytes": 12 * GiB,
        "kv_tokens": 200_000,
        "graph_bytes": 300 * MiB,
        "activation_peak_bytes": GiB + activations,
        "non_torch_bytes": 400 * MiB + outside,
        "peak_allocated_bytes": 19 * GiB + activations,
        "peak_reserved_bytes": 19 * GiB + activations,
        "peak_device_bytes": 20 * GiB + activations + outside,
        "min_headroom_bytes": headroom,
        "min_free_bytes": headroom,
        "final_allocated_bytes": 18 * GiB,
    }
    each = {"start_seconds": 1.5, "seconds": 1.5, "fragmentation_bytes": 0, **_HELD}
    each |= {"peak_allocated_bytes": 19 * GiB + activations, "min_headroom_bytes": headroom}
    where = {"rank": number, "gpu": f"GPU-{number}", "pid": 1, "process": "engine"}
    card = {"capacity_bytes": 22 * GiB, "neighbour_bytes": 0}
    phases = [{"phase": phase, **each} for phase in PHASES]
    return {**where, **card, "metrics": metrics, "phases": phases, **BULK}


def keep(store: Path, commit: str, cases: list[list[dict[str, Any]]]) -> None:
    card = {"emulated": False, "gpu": "L4", "gpu_bytes": 22 * GiB, "driver": "580", "host": "b"}
    alike = {"params": {}, "status": "pass", "emulated": False, "environment": card}
    run = {"schema": 1, "run_dir": ".", "name": "bench", "harness": "0", "emulated": False}
    run |= {"started": "2026-01-01T00:00:00+00:00", "box": "4xL4"}
    run["cases"] = [
        {"id": f"n={n}", "metrics": ranks[0]["metrics"], "ranks": ranks, **alike}
        for n, ranks in enumerate(cases)
    ]
    (store / commit / "lane").mkdir(parents=True)
    (store / commit / "lane" / "run.json").write_bytes(msgspec.json.encode(run))


def speed(folder: Path, commits: int = 1000, cases: int = 50) -> None:
    """Cases have 1, 2 or 4 ranks, each with noise, and all have three steps and a creep."""
    if not folder.exists():
        folder.mkdir(parents=True)
        draw = random.Random(0)
        for number, commit in enumerate(commits_in(folder, commits)):
            steps, creep = 100 * MiB * (4 * number // commits), 120 * MiB * number // commits
            ranks = [
                [rank_of(r, steps, creep + 2 * MiB * draw.randint(-2, 2)) for r in range(count)]
                for count in (2 ** (case % 3) for case in range(cases))
            ]
            keep(folder / "store", commit, ranks)
    size = sum(file.stat().st_size for file in folder.glob("store/*/*/run.json"))
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
    command = [sys.executable, "-m", "harness", "trend", "store", "--output", "trend.html"]
    said = subprocess.check_output(command, cwd=folder, text=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"{said.splitlines()[0]}, in {size / 1e9:.1f} GB of runs")
    print(
        f"{sum(after[:2]) - sum(before[:2]):.1f} s of CPU, {time.monotonic() - start:.1f} s in all"
    )
    page = (folder / "trend.html").stat().st_size
    print(f"{after.ru_maxrss / 1024:.0f} MiB of memory, and a page of {page / 1e6:.1f} MB")


def history(draw: random.Random) -> tuple[list[float], set[int], range]:
    """In MiB: up to three steps, up to two spikes, and in half of them a creep."""
    places = draw.sample(range(10, 190, 10), 5)
    steps = {
        at: draw.choice((1, 1, -1)) * draw.uniform(64, 300) for at in places[: draw.randint(0, 3)]
    }
    spikes = {at: draw.uniform(64, 300) for at in places[3 : 3 + draw.randint(0, 2)]}
    start = draw.randint(0, 100)
    creep = range(start, start + draw.randint(30, 99) * draw.randint(0, 1))
    shares = [draw.expovariate(1) for _ in creep]
    rises = dict(zip(creep, shares, strict=True))
    scale, level, figures = draw.uniform(64, 150) / (sum(shares) or 1), 1000.0, []
    for at in range(200):
        level += steps.get(at, 0) + min(scale * rises.get(at, 0), 20)
        figures.append(level + spikes.get(at, 0))
    return figures, set(steps), creep


def detection(first_seed: int = 0, seeds: int = 100) -> None:
    """Each seed is one case over 200 commits."""
    print(
        "| Noise | Steps found | False steps | Creep found | False creep |\n|---|---|---|---|---|"
    )
    for name, noise in NOISES.items():
        draws = [random.Random(f"{name} {seed}") for seed in range(first_seed, first_seed + seeds)]
        planted = [history(draw) for draw in draws]
        with tempfile.TemporaryDirectory() as scratch:
            commits = commits_in(Path(scratch), 200)
            for at, commit in enumerate(commits):
                pairs = zip(planted, draws, strict=True)
                sizes = (int((figures[at] + noise(draw)) * MiB) for (figures, _, _), draw in pairs)
                cases = [[{"rank": 0, "metrics": {"non_torch_bytes": size}}] for size in sizes]
                keep(Path(scratch, "store"), commit, cases)
            trend = harness.read_trend(Path(scratch, "store"), scratch)
        n: Counter[str] = Counter()
        for series, (_, steps, creep) in zip(trend.series, planted, strict=True):
            found = {commits.index(step.commit) for step in series.steps if not step.spike}
            spans = [(commits.index(c.previous), commits.index(c.commit)) for c in series.creep]
            right = sum(bool(creep) and a < creep.stop and b > creep.start for a, b in spans)
            n.update(steps=len(steps), found=len(found & steps), false=len(found - steps))
            n.update(creeps=int(bool(creep)), right=right, wrong=len(spans) - right)
        cells = f"{n['found']} of {n['steps']} | {n['false']} | {n['right']} of {n['creeps']}"
        print(f"| {name} | {cells} | {n['wrong']} |")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["speed", folder, *sizes]:
            speed(Path(folder), *map(int, sizes))
        case ["detection", *numbers]:
            detection(*map(int, numbers))
        case _:
            sys.exit(__doc__)
