"""What the harness costs, each figure beside its target. Run it on an idle machine.

    python benchmarks/cost/measure.py [PART ...]

The GPUs are emulated, and the bare runs have the same driver under them.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from harness import GiB, open_run
from harness.emulator import EmulatedBox, parse_box
from harness.packages.environments import interpreter_for
from harness.results.folder import RunFolder

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
HARNESS = [sys.executable, "-m", "harness"]
REPEATS = 5

#: What was measured, the figure, and the most that it may be.
Row = tuple[str, float, float | None]


class Figures(NamedTuple):
    seconds: float
    peak_bytes: int


class SharedBox:
    """One emulated box, which the harness takes for a real one and so shares with bare runs."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.box = EmulatedBox(parse_box("4xL4", folder), folder / "box")
        self._env = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"} | {
            "VRAM_HARNESS_LOCK_DIR": str(folder / "locks"),
            "GLOO_SOCKET_IFNAME": "lo",
            "VLLM_HOST_IP": "127.0.0.1",
            "VLLM_NO_USAGE_STATS": "1",
            "HF_HUB_OFFLINE": "1",
        }

    def time(self, *command: object, python: str | None = None) -> tuple[float, str]:
        """Seconds and output. With `python`, that interpreter's driver lies under the command."""
        env = self._env | (self.box.environment(python, self._env) if python else {})
        started = time.perf_counter()
        done = subprocess.run(
            list(map(str, command)), cwd=self.folder, env=env, capture_output=True, text=True
        )
        if done.returncode:
            sys.exit(f"{command} failed:\n{done.stdout}{done.stderr}")
        return time.perf_counter() - started, done.stdout

    def matrix(self, **keys: object) -> Path:
        (file := self.folder / "matrix.yaml").write_text(json.dumps(keys))
        return file

    def run(self, matrix: Path, *options: object) -> tuple[float, dict]:
        seconds, output = self.time(
            *HARNESS, "run", matrix, "--emulate", "4xL4", "--json", *options
        )
        return seconds, json.loads(output)

    def with_and_without_probe(self, python: str, *argv: object) -> tuple[Figures, Figures]:
        """The pair of runs with the median ratio: bare, and under `record`.

        They run at once, because a machine's speed drifts by more than they differ.
        """

        def once(gpu: int, prefix: list[str]) -> Figures:
            command = ["env", f"CUDA_VISIBLE_DEVICES={gpu}", *prefix, python, *argv]
            output = self.time(*command, python=python)[1]
            seconds, *pids = output.partition("measured ")[2].partition("\n")[0].split()
            return Figures(float(seconds), sum(self._peak(int(pid), gpu) for pid in pids))

        with ThreadPoolExecutor(2) as threads:
            prefixes = [[], [*HARNESS, "record", "--"]]
            pairs = [tuple(threads.map(once, [0, 1], prefixes)) for _ in range(REPEATS)]
        return sorted(pairs, key=lambda pair: pair[1].seconds / pair[0].seconds)[REPEATS // 2]

    def _peak(self, pid: int, gpu: int) -> int:
        try:
            return self.box.ledger().account(pid, gpu).peak_total_bytes
        except KeyError:
            return 0


def launch(machine: SharedBox) -> Iterator[Row]:
    script = HERE / "four_ranks.py"
    workload = {"kind": "command", "run": ["{python}", str(script)], "launch": "per_rank"}
    matrix = machine.matrix(workload=workload, params={"gpus": 4})
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=4", "--master-addr=127.0.0.1"]
    bare, whole, case = [], [], []
    for _ in range(REPEATS):
        bare.append(machine.time(sys.executable, *torchrun, script, python=sys.executable)[0])
        seconds, run = machine.run(matrix)
        whole.append(seconds)
        case.append(run["cases"][0]["seconds"])
    yield "four ranks under bare torchrun, s", min(bare), None
    yield "the same as a case, ratio", min(case) / min(bare), 1.1
    yield "whole invocation less torchrun, s", min(whole) - min(bare), 4
    yield "whole invocation less its case, s", min(whole) - min(case), 4


def probe(machine: SharedBox) -> Iterator[Row]:
    python = interpreter_for(("vllm==0.19.0",), machine.folder)
    argv = [HERE / "start_vllm.py", ROOT / "harness/models/shapes/llama-3.2-1b"]
    machine.time(python, *argv, python=python)  # Fills the compile cache.
    (bare, bare_bytes), (probed, probed_bytes) = machine.with_and_without_probe(python, *argv)
    yield "vLLM's start, s", bare, None
    yield "with the probe, ratio", probed / bare, 1.03
    yield "vLLM's peak on the GPU, GiB", bare_bytes / GiB, None
    yield "added by the probe, bytes", probed_bytes - bare_bytes, 0


def pools(machine: SharedBox) -> Iterator[Row]:
    (bare, _), (probed, _) = machine.with_and_without_probe(sys.executable, HERE / "pools.py")
    yield "capturing 2,000 private pools, s", bare, None
    yield "added by the probe, ms per graph", (probed - bare) / 2, None


def phases(machine: SharedBox) -> Iterator[Row]:
    command = [*HARNESS, "record", "--emulate", "1xL4", "--", sys.executable, HERE / "phases.py"]
    seconds = machine.time(*command)[1].partition("measured ")[2].split()[0]
    yield "entering and leaving a phase, ms of CPU", float(seconds) * 1000, None


def lines(machine: SharedBox) -> Iterator[Row]:
    command = [*HARNESS, "record", "--emulate", "1xL4", "--", sys.executable, HERE / "lines.py"]
    figures = machine.time(*command)[1].partition("measured ")[2].split()[:4]
    taking, reading, ending, searching = map(float, figures)
    yield "taking a stack of 40 frames, µs of CPU an allocation", taking, None
    yield "reading the history with such stacks, µs an allocation", reading, None
    yield "ending a round, µs", ending, None
    yield "finding the line of a leak over 40 rounds, s", searching / 1e6, None


def packing(machine: SharedBox) -> Iterator[Row]:
    rng = random.Random(0)
    cases = [{"n": n, "gpus": rng.choice([1, 2, 4]), "wait": rng.randint(1, 3)} for n in range(40)]
    job = "date +%s.%N >> times; sleep {wait}; date +%s.%N >> times"
    workload = {"kind": "command", "run": ["sh", "-c", job], "launch": "once"}
    machine.run(machine.matrix(workload=workload, include=cases))
    times = list(map(float, (machine.folder / "times").read_text().split()))
    ideal = sum(case["gpus"] * case["wait"] for case in cases) / 4
    yield "40 waiting cases with no GPU ever idle, s", ideal, None
    yield "first start to last end, ratio", (max(times) - min(times)) / ideal, 1.15


def answers(machine: SharedBox) -> Iterator[Row]:
    for argv in (["--help"], ["list", ROOT / "matrices/quickstart.yaml"]):
        yield f"{argv[0]}, s", min(machine.time(*HARNESS, *argv)[0] for _ in range(REPEATS)), 0.5


def scaling(machine: SharedBox) -> Iterator[Row]:
    engine = {"workload": {"kind": "reference"}}
    params = {"model": "tiny", "tp": 2, "cuda_graph_sizes": [1, 2, 4, 8]}
    machine.run(machine.matrix(**engine, params=params), "--out", "seed")
    [seed] = open_run(machine.folder / "seed").cases
    seconds: dict[str, list[float]] = {}
    for count in (1_000, 10_000):
        folder = RunFolder.create(machine.folder / str(count), "many", "4xL4", emulated=True)
        copies = ({"id": f"n={n}", "params": {"n": n}} for n in range(count))
        folder.finish([seed.model_copy(update=copy) for copy in copies])
        axes = {"max_num_seqs": list(range(1, 101)), "num_prompts": [*range(1, count // 100 + 1)]}
        commands = {
            "list": ["list", machine.matrix(**engine, params=params, matrix=axes)],
            "compare": ["compare", folder.path, folder.path],
        }
        for form in ("markdown", "junit", "html"):
            commands[f"report, {form}"] = ["report", folder.path, "--format", form]
        for name, argv in commands.items():
            seconds.setdefault(name, []).append(machine.time(*HARNESS, *argv)[0])
    for name, (few, many) in seconds.items():
        yield f"{name}: 10,000 cases ({many:.1f} s) over 1,000, ratio", many / few, 10


PARTS: dict[str, Callable[[SharedBox], Iterator[Row]]] = {
    part.__name__: part for part in (launch, probe, pools, phases, lines, packing, answers, scaling)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", default=list(PARTS))
    names = parser.parse_args().parts
    if unknown := set(names) - set(PARTS):
        parser.error(f"no part {unknown.pop()}; there are {', '.join(PARTS)}")
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            for what, figure, limit in PARTS[name](SharedBox(Path(folder))):
                target = "" if limit is None else f"at most {limit:g}"
                missed = ": MISSED" if limit is not None and figure > limit else ""
                print(f"{what:<60}{figure:>8.2f}  {target}{missed}".rstrip(), flush=True)


if __name__ == "__main__":
    main()
