"""The time that answers take on emulated vLLM, beside an earlier commit's. Use an idle machine.

    python benchmarks/starts.py [WORK ...] [--against REV] [--repeats N]

Both sides get the same interpreter and the earlier commit's cards, so a figure that differs is the
code's doing. Exits 1 if one moved.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import MiB

ROOT = Path(__file__).resolve().parent.parent
ENGINE = {"kind": "vllm", "requires": ["vllm==0.19.0"]}
LLAMA = {"model": "llama-3.1-8b", "max_model_len": 8192}
SIZES = "1,2,4,8,16,...,512"
FIGURES = ("weights_bytes", "activation_peak_bytes", "kv_cache_bytes", "graph_bytes")
FIGURES += ("peak_allocated_bytes", "peak_reserved_bytes", "peak_device_bytes")
TOLERANCE = 2 * MiB


@dataclass(frozen=True)
class Work:
    target: float
    gpus: int
    card: str
    matrix: dict[str, Any]
    command: str = "run"


WORK = {
    "start": Work(0.6, 1, "H100", {"params": LLAMA}),
    "ranks": Work(
        0.4,
        4,
        "H100",
        {"params": {"model": "powermoe-3b", "dp": 2, "tp": 2, "cuda_graph_sizes": SIZES}},
    ),
    "boundary": Work(
        0.33,
        1,
        "H100",
        {"params": LLAMA},
        "boundary --param gpu_memory_utilization --between 0.5 0.99",
    ),
    "matrix": Work(
        0.4,
        1,
        "H100",
        {
            "params": LLAMA,
            "matrix": {"gpu_memory_utilization": [0.6, 0.7, 0.8, 0.9], "num_prompts": [4, 64]},
        },
    ),
}


def answer(code: Path, work: Work, cards: Path, scratch: Path) -> tuple[float, dict[str, Any]]:
    """Seconds and JSON, from the harness in the folder `code`."""
    (file := scratch / "matrix.yaml").write_text(json.dumps({"workload": ENGINE, **work.matrix}))
    command, *options = work.command.split()
    options += ["--emulate", f"{work.gpus}x{cards / work.card}.yaml", "--json"]
    env = os.environ | {"PYTHONPATH": str(code), "PYTHONDONTWRITEBYTECODE": ""}
    started = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-m", "harness", command, file, *options],
        cwd=scratch,
        env=env,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        sys.exit(f"{command} exited {done.returncode} in {code}:\n{done.stderr}{done.stdout}")
    return time.perf_counter() - started, json.loads(done.stdout)


def launches(result: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """The metrics of each launch, by its parameters."""
    found = result.get("cases") or [p for search in result["searches"] for p in search["probes"]]
    return {json.dumps(each["params"], sort_keys=True): each["metrics"] for each in found}


def moved(before: dict[str, Any], after: dict[str, Any]) -> list[str]:
    """What differs between two answers. Searches are compared at the points that both ran."""
    old, new = launches(before), launches(after)
    lines = [
        f"{name} {old[point][name]} -> {new[point][name]} at {point}"
        for point in sorted(old.keys() & new.keys())
        for name in FIGURES
        if abs((new[point][name] or 0) - (old[point][name] or 0)) > TOLERANCE
    ]
    edges = [[edge["last_pass"] for edge in each.get("boundaries", [])] for each in (before, after)]
    return lines + [f"the edge {edges[0]} -> {edges[1]}"] * (edges[0] != edges[1])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("work", nargs="*", help=f"any of {', '.join(WORK)}; by default all")
    parser.add_argument("--against", default="0f95d8d", metavar="REV")
    parser.add_argument("--repeats", type=int, default=1, metavar="N", help="the least counts")
    options = parser.parse_args()
    if unknown := set(options.work) - WORK.keys():
        parser.error(f"no such work: {', '.join(sorted(unknown))}")

    differences = []
    with tempfile.TemporaryDirectory() as folder:
        scratch, earlier = Path(folder), Path(folder, "earlier")
        subprocess.run(["git", "clone", "-q", "--no-checkout", ROOT, earlier], check=True)
        subprocess.run(["git", "-C", earlier, "checkout", "-q", options.against], check=True)
        cards, sides = earlier / "harness/gpus/cards", (earlier, ROOT)
        # Untimed: installs the engine, builds each side's driver, and leaves bytecode.
        for side in sides:
            tiny = {"params": {"model": "tiny", "cuda_graph_sizes": "eager"}}
            answer(side, Work(1, 1, "H100", tiny), cards, scratch)

        print(
            f"{'work':10}{'earlier, s':>12}{'now, s':>8}{'ratio':>7}{'target':>8}{'launches':>10}"
        )
        for name in options.work or WORK:
            work = WORK[name]
            rounds = [
                [answer(side, work, cards, scratch) for side in sides]
                for _ in range(options.repeats)
            ]
            (then, before), (now, after) = (
                min(runs, key=lambda run: run[0]) for runs in zip(*rounds, strict=True)
            )
            counts = f"{len(launches(before))} -> {len(launches(after))}"
            print(
                f"{name:10}{then:12.0f}{now:8.0f}{now / then:7.2f}{work.target:8}{counts:>10}",
                flush=True,
            )
            differences += [f"{name}: {line}" for line in moved(before, after)]
    print("\n".join(differences) or "No figure moved.")
    return bool(differences)


if __name__ == "__main__":
    sys.exit(main())
