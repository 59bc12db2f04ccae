"""Runs stock vLLM on emulated cards, and prints its figures beside published ones.

    python benchmarks/accuracy/study.py [-k TEXT] [--out DIR]

A second run with the same --out and commit keeps the rows that the first finished; delete the
folder after changing the emulator. The exit code is 1 if a figure that was not fitted misses its
target.
"""

import argparse
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from harness import GiB, Options, load_matrix, run_matrix
from harness.results.model import CaseResult

HERE = Path(__file__).resolve().parent


@dataclass(frozen=True)
class Part:
    title: str
    source: str
    #: The target: within this many GiB, or this share of the real figure. None has no target.
    absolute: float | None = None
    relative: float = 0.0

    def emulated(self, result: CaseResult) -> float | None:
        figures = result.ranks[0].engine_figures if result.ranks else {}
        size = getattr(result.metrics, self.source, figures.get(self.source))
        return None if size is None else size / GiB

    def misses(self, emulated: float, real: float) -> bool:
        if self.absolute is None:
            return False
        return abs(emulated - real) > max(self.absolute, self.relative * real)


PARTS = {
    "weights": Part("Weights", "weights_bytes", 0.02),
    "activation": Part("Activation peak", "activation_peak_bytes", 0.02),
    # vLLM's own figure, which leaves out what was there before it loaded the model.
    "non_torch": Part("Non-torch", "vllm_non_torch_bytes"),
    "kv_cache": Part("KV cache", "kv_cache_bytes", 1 / 16, 0.005),
    "graphs": Part("Graphs", "graph_bytes", 0.0, 0.10),
}


def label(card: str, params: dict[str, Any]) -> str:
    words = [Path(params["model"]).name, params.get("dtype"), f"tp={params.get('tp', 1)}"]
    return f"{card}, {params['vllm']}, {' '.join(filter(None, words))}"


def measure(card: str, rows: list[dict[str, Any]], out: Path) -> list[CaseResult]:
    out.mkdir(parents=True, exist_ok=True)
    include = [
        params | {"model": str(HERE / params["model"])} if "/" in params["model"] else params
        for params in (row["params"] for row in rows)
    ]
    workload = {"kind": "vllm", "requires": ["vllm=={vllm}"]}
    file = out / "matrix.yaml"
    file.write_text(yaml.safe_dump({"workload": workload, "include": include, "timeout": "40m"}))
    return run_matrix(load_matrix(file), Options(emulate=f"4x{card}", out=out, resume=True)).cases


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-k", action="append", help="only rows whose label has this; repeats")
    parser.add_argument("--out", type=Path, default=Path("vram-runs/accuracy"))
    options = parser.parse_args()

    table, shortfalls = [], []
    for card, study in yaml.safe_load((HERE / "published.yaml").read_text()).items():
        rows = [row | {"params": study["params"] | row["params"]} for row in study["rows"]]
        rows = [r for r in rows if any(k in label(card, r["params"]) for k in options.k or [""])]
        if not rows:
            continue
        for row, result in zip(rows, measure(card, rows, options.out / card), strict=True):
            name, cells = label(card, row["params"]), []
            if result.status != "pass":
                shortfalls.append(f"{name}: {result.status}")
            for key, part in PARTS.items():
                real, emulated = row["real"].get(key), part.emulated(result)
                if real is None or emulated is None:
                    cells.append("")
                    continue
                cell = f"{emulated:.2f} / {real:.2f}"
                if key in row.get("fitted", ()):
                    cell += " (fitted)"
                elif part.misses(emulated, real):
                    cell = f"**{cell}**"
                    error = f"{emulated - real:+.2f} GiB, {emulated / real - 1:+.1%}"
                    shortfalls.append(f"{name}: {part.title.lower()} {error}")
                cells.append(cell)
            table.append([name, *cells])

    titles = ["GiB, emulated / real", *(part.title for part in PARTS.values())]
    for cells in (titles, ["---"] * len(titles), *table):
        print(f"| {' | '.join(cells)} |")
    print("\nShort of the targets:" if shortfalls else "\nEvery target is met.")
    for line in shortfalls:
        print(f"- {line}")
    return bool(shortfalls)


if __name__ == "__main__":
    sys.exit(main())
