"""Starts a small model of each kind on an emulated card, and keeps the outcomes in results/.

    python benchmarks/kinds/study.py vllm==0.19.0 [-k KIND ...] [--out DIR]

It then rewrites the table in docs/how-to/models.md, which is all that it does without an engine.
The exit code is 1 if a kind that it ran did not pass.
"""

import argparse
import json
import re
import sys
import textwrap
from pathlib import Path
from typing import Any

import yaml
from packaging.version import Version

from harness import MiB, Options, load_matrix, run_matrix
from harness.results.model import CaseResult

HERE = Path(__file__).resolve().parent
PAGE = HERE.parents[1] / "docs/how-to/models.md"
STUDY = yaml.safe_load((HERE / "kinds.yaml").read_text())
TITLES = {"vllm": "vLLM", "sglang": "SGLang"}


def write_matrix(engine: str, release: str, name: str, folder: Path) -> Path:
    """A matrix of that one kind, with its model beside it."""
    kind = STUDY["kinds"][name]
    for path, key in ((name, "config"), (f"{name}/draft", "draft")):
        if key in kind:
            (folder / path).mkdir(parents=True, exist_ok=True)
            config = kind[key] | kind.get(f"{engine}_{key}", {})
            (folder / path / "config.json").write_text(json.dumps(config, indent=1))
    params = STUDY["params"] | STUDY["engines"][engine] | {"model": f"./{name}"}
    params |= kind.get("params", {}) | kind.get(engine, {})
    workload = {"kind": engine, "requires": [f"{engine}=={release}"]}
    file = folder / f"{name}.yaml"
    file.write_text(yaml.safe_dump({"workload": workload, "params": params, "timeout": "15m"}))
    return file


def outcome(result: CaseResult) -> dict[str, Any]:
    figures = result.ranks[0].engine_figures if result.ranks else {}
    message = result.failure.message if result.failure else ""
    return {
        "status": result.status,
        "phase": result.failure and result.failure.phase,
        "failure": textwrap.shorten(re.sub(r"(?<![\w.])/\S+/", "", message), 200) or None,
        **result.metrics.model_dump(include={"weights_bytes", "kv_tokens", "graph_bytes"}),
        "scheduled_tokens": figures.get("scheduled_tokens", 0),
        "notes": result.notes,
    }


def cell(stored: dict[str, Any] | None) -> str:
    if stored is None:
        return "Not run"
    if stored["status"] != "pass":
        phase = stored["phase"]
        return "**Fails** to start" if phase in (None, "unknown") else f"**Fails** in {phase}"
    if not stored["scheduled_tokens"] or stored["weights_bytes"] is None:
        return "**Starts**, but lacks figures"
    return f"Runs, {stored['weights_bytes'] / MiB:.0f} MiB"


def table() -> str:
    columns: dict[str, dict[str, Any]] = {}
    for engine, title in TITLES.items():
        files = {Version(f.stem.partition("-")[2]): f for f in HERE.glob(f"results/{engine}-*")}
        found = {f"{title} {v}": json.loads(files[v].read_text()) for v in sorted(files)}
        columns |= found or {title: {}}
    rows = [
        [kind["title"], *(cell(column.get(name)) for column in columns.values())]
        for name, kind in STUDY["kinds"].items()
    ]
    rows = [["Kind", *columns], ["---"] * (len(columns) + 1), *rows]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def page() -> str:
    """The manual's page, with the table as the stored outcomes have it."""
    return re.sub(r"^\| Kind \|.*\n(\|.*\n)*", lambda _: table(), PAGE.read_text(), flags=re.M)


def run(requirement: str, name: str, out: Path) -> bool:
    """Stores the outcome at once, so that a study that is cut short keeps what it has."""
    engine, _, release = requirement.partition("==")
    folder = out / f"{engine}-{release}"
    matrix = load_matrix(write_matrix(engine, release, name, folder))
    options = Options(emulate=f"1x{STUDY['card']}", out=folder / name / "run")
    [ran] = map(outcome, run_matrix(matrix, options).cases)
    print(f"{name}: {cell(ran)}", *filter(None, [ran["failure"], *ran["notes"]]), sep="\n  ")

    file = HERE / "results" / f"{engine}-{release}.json"
    kept = json.loads(file.read_text()) if file.exists() else {}
    file.write_text(json.dumps(kept | {name: ran}, indent=1, sort_keys=True) + "\n")
    return cell(ran).startswith("Runs")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", nargs="?", help="with its release, as in vllm==0.19.0")
    parser.add_argument("-k", nargs="+", choices=STUDY["kinds"], default=list(STUDY["kinds"]))
    parser.add_argument("--out", type=Path, default=Path("vram-runs/kinds"))
    options = parser.parse_args()
    if options.engine and not re.fullmatch(rf"({'|'.join(TITLES)})==[\w.]+", options.engine):
        parser.error(f"name one of {', '.join(TITLES)} with its release, as in vllm==0.19.0")
    try:
        passed = [run(options.engine, name, options.out) for name in options.k if options.engine]
    finally:
        PAGE.write_text(page())
    return not all(passed)


if __name__ == "__main__":
    sys.exit(main())
