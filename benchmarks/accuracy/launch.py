"""Starts one row's engine on an emulated card."""

import json
import shutil
from pathlib import Path
from typing import Any

import yaml

from benchmarks.accuracy.rows import HERE, Row
from harness import GiB, Options, load_matrix, run_matrix
from harness.models import resolve_model
from harness.results.model import CaseResult

MODELS = yaml.safe_load((HERE / "models.yaml").read_text())


def config_of(model: str) -> dict[str, Any]:
    if model not in MODELS:
        return dict(json.loads((resolve_model(model, HERE) / "config.json").read_text()))
    own = dict(MODELS[model])
    return (config_of(own.pop("like")) if "like" in own else {}) | own


def write_matrix(row: Row, folder: Path) -> Path:
    """A matrix of this one case, beside a folder for each model that it takes from models.yaml."""

    def with_folders(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: with_folders(each) for key, each in value.items()}
        if not isinstance(value, str) or value not in MODELS:
            return value
        (folder / value).mkdir(exist_ok=True)
        (folder / value / "config.json").write_text(json.dumps(config_of(value), indent=2))
        return str((folder / value).absolute())

    workload = {"kind": row.engine, "requires": [f"{row.engine}=={row.release}"], **row.workload}
    if row.compile_cache == "warm":
        workload["compile_cache"] = "warm"
    matrix = {"workload": workload, "params": with_folders(row.params), "timeout": "40m"}
    file = folder / "matrix.yaml"
    file.write_text(yaml.safe_dump(matrix | ({"env": row.env} if row.env else {})))
    return file


def measure(row: Row, folder: Path) -> dict[str, Any]:
    """The row's record for measured.jsonl. The run's logs stay in the folder."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    gpus = row.params.get("tp", 1) * row.params.get("pp", 1)
    options = Options(emulate=f"{gpus}x{row.card}", out=folder / "run")
    [result] = run_matrix(load_matrix(write_matrix(row, folder)), options).cases
    record = {"row": row.label, "fingerprint": row.fingerprint(), "status": result.status}
    if result.marginal:
        record["marginal"] = True
    if result.failure:
        record |= {"phase": result.failure.phase, "error": result.failure.message[:200]}
    return record | _figures(result)


def _figures(result: CaseResult) -> dict[str, Any]:
    if not result.ranks:
        return {}
    metrics, rank = result.metrics, result.ranks[0]
    free = rank.engine_figures.get("vllm_free_at_startup_bytes")
    sizes = {
        "at_start": free and rank.capacity_bytes - free,
        "weights": metrics.weights_bytes,
        "activation": metrics.activation_peak_bytes,
        # vLLM's own figure, which leaves out what was there at the start.
        "non_torch": rank.engine_figures.get("vllm_non_torch_bytes"),
        "kv_cache": metrics.kv_cache_bytes,
        "graphs": metrics.graph_bytes,
    }
    figures = {name: round(size / GiB, 3) for name, size in sizes.items() if size is not None}
    return figures | ({"kv_tokens": metrics.kv_tokens} if metrics.kv_tokens else {})
