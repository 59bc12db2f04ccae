"""The time that answers take on emulated vLLM, beside an earlier commit's. Use an idle machine.

    python benchmarks/starts.py [WORK ...] [--against REV] [--repeats N]

Both sides get the same interpreter and the earlier commit's cards, so a figure that differs is the
code's doing. Then today's code also runs without short cuts, to tell whether they are the cause.
Exits 1 if they are.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from textwrap import shorten
from typing import Any, NamedTuple

from harness import MiB
from harness.cache import cache_dir
from harness.emulator.stand_ins import SHORTCUTS_VARIABLE
from harness.packages.environments import interpreter_for

ROOT = Path(__file__).resolve().parent.parent
ENGINE = "vllm==0.19.0"
LLAMA = {"model": "llama-3.1-8b", "max_model_len": 8192}
SIZES = "1,2,4,8,16,...,512"
FIGURES = ("weights_bytes", "activation_peak_bytes", "kv_cache_bytes", "graph_bytes")
FIGURES += ("peak_allocated_bytes", "peak_reserved_bytes", "peak_device_bytes")
TOLERANCE = 2 * MiB
_ROW = "{:10}{:>8}{:>9}{:>6}{:>9}{:>6}{:>8}{:>10}"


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
    "sizes": Work(
        0.33,
        1,
        "H100",
        {"params": {**LLAMA, "gpu_memory_utilization": 0.98, "cuda_graph_sizes": SIZES}},
        "boundary --param max_cuda_graph_size --between 1 512",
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


class Answer(NamedTuple):
    seconds: float
    json: dict[str, Any]


class Sides:
    """Today's code and an earlier commit's, with a cache of their own."""

    def __init__(self, scratch: Path, revision: str) -> None:
        self._scratch, self._earlier = scratch, scratch / "earlier"
        subprocess.run(["git", "clone", "-q", "--no-checkout", ROOT, self._earlier], check=True)
        subprocess.run(["git", "-C", self._earlier, "checkout", "-q", revision], check=True)
        self._engine = {"kind": "vllm", "python": interpreter_for((ENGINE,), ROOT)}
        self._env = os.environ | {
            "VRAM_HARNESS_CACHE": str(scratch / "cache"),
            "TRITON_CACHE_DIR": str(cache_dir("triton")),
            "PYTHONDONTWRITEBYTECODE": "",
        }
        # Untimed: builds each side's driver, and leaves bytecode.
        for code in (ROOT, self._earlier):
            eager = {"params": {"model": "tiny", "cuda_graph_sizes": "eager"}}
            self._answer(code, Work(1, 1, "H100", eager))

    def compare(self, work: Work) -> list[Answer]:
        """Today's code with no compile to replay, the same again, and then the earlier code.

        In that order, any Triton kernel that is new to this machine counts against today's.
        """
        shutil.rmtree(self._scratch / "cache/compiles", ignore_errors=True)
        return [self._answer(code, work) for code in (ROOT, ROOT, self._earlier)]

    def in_full(self, work: Work) -> Answer:
        return self._answer(ROOT, work, {SHORTCUTS_VARIABLE: "0"})

    def _answer(self, code: Path, work: Work, env: dict[str, str] | None = None) -> Answer:
        file = self._scratch / "matrix.yaml"
        file.write_text(json.dumps({"workload": self._engine, **work.matrix}))
        command, *options = work.command.split()
        card = self._earlier / f"harness/gpus/cards/{work.card}.yaml"
        options += ["--emulate", f"{work.gpus}x{card}", "--json"]
        started = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-m", "harness", command, file, *options],
            cwd=self._scratch,
            env=self._env | {"PYTHONPATH": str(code)} | (env or {}),
            capture_output=True,
            text=True,
        )
        if done.returncode:
            sys.exit(f"{command} exited {done.returncode} in {code}:\n{done.stderr}{done.stdout}")
        return Answer(time.perf_counter() - started, json.loads(done.stdout))


def launches(result: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """The metrics of each launch, by its parameters."""
    found = result.get("cases") or [p for search in result["searches"] for p in search["probes"]]
    return {json.dumps(each["params"], sort_keys=True): each["metrics"] for each in found}


def moved(before: dict[str, Any], after: dict[str, Any]) -> list[str]:
    """What differs between two answers. Searches are compared at the points that both ran."""
    old, new = launches(before), launches(after)
    lines = [
        f"{name} {old[point][name]} -> {new[point][name]} at {shorten(point, 100)}"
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
        sides = Sides(Path(folder), options.against)
        print(_ROW.format("work", "earlier", "first", "", "again", "", "target", "launches"))
        for name in options.work or WORK:
            work = WORK[name]
            rounds = [sides.compare(work) for _ in range(options.repeats)]
            first, again, earlier = (
                min(runs, key=lambda run: run.seconds) for runs in zip(*rounds, strict=True)
            )
            cells = [f"{earlier.seconds:.0f} s"]
            for run in (first, again):
                cells += [f"{run.seconds:.0f} s", f"{run.seconds / earlier.seconds:.2f}"]
            counts = f"{len(launches(earlier.json))} -> {len(launches(first.json))}"
            print(_ROW.format(name, *cells, work.target, counts), flush=True)
            if moved(earlier.json, first.json) or moved(earlier.json, again.json):
                full = sides.in_full(work).json
                for line in moved(earlier.json, full):
                    print(f"  Also without short cuts: {line}")
                lines = moved(full, first.json) + moved(full, again.json)
                differences += [f"{name}: {line}" for line in lines]
    print("\n".join(differences) or "The short cuts moved no figure.")
    return bool(differences)


if __name__ == "__main__":
    sys.exit(main())
