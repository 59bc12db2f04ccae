"""The published starts, and what the emulator gave for each."""

import functools
import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from harness.gpus.profiles import load_profile

HERE = Path(__file__).resolve().parent
MEASURED = HERE / "measured.jsonl"
ENGINES = {"vllm": "vLLM", "sglang": "SGLang"}


@dataclass(frozen=True)
class Row:
    """One start on a real GPU. The head of published.yaml explains the keys."""

    name: str
    card: str
    engine: str
    source: str
    real: dict[str, Any]
    params: dict[str, Any]
    log: str = ""
    release: str | None = None
    compile_cache: str = "cold"
    #: More keys for the matrix's `workload`, and its `env`.
    workload: dict[str, Any] = field(default_factory=dict)
    env: dict[str, str] = field(default_factory=dict)
    fitted: list[str] = field(default_factory=list)
    not_run: str | None = None

    @property
    def setup(self) -> str:
        return f"{self.card}, {ENGINES[self.engine]} {self.release or ''}".strip()

    @property
    def label(self) -> str:
        return f"{self.setup}, {self.name}"

    @property
    def start(self) -> tuple[object, ...]:
        """Equal for two logs of the same settings, which need only one emulated start."""
        return self.setup, self.params, self.compile_cache, self.workload, self.env

    def fingerprint(self) -> str:
        """Changes with the row's settings, and with any constant of its card."""
        text = json.dumps([self.params, self.compile_cache, _constants(self.card)], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:8]

    def is_current(self, record: dict[str, Any]) -> bool:
        return record.get("fingerprint") == self.fingerprint()


@functools.cache
def _constants(card: str) -> dict[str, Any]:
    return load_profile(card, HERE).constants()


def published() -> list[Row]:
    rows = []
    for group in yaml.safe_load((HERE / "published.yaml").read_text()):
        for row in group.pop("rows"):
            params = group.get("params", {}) | row.get("params", {})
            rows.append(Row(**group | row | {"params": params}))
    return rows


def measured() -> dict[str, dict[str, Any]]:
    """By label."""
    records = map(json.loads, MEASURED.read_text().splitlines())
    return {record["row"]: record for record in records}


def store(record: dict[str, Any]) -> None:
    """Replaces the row's earlier record, if it has one."""
    records = measured() | {record["row"]: record}
    draft = MEASURED.with_suffix(".new")
    draft.write_text("".join(f"{json.dumps(records[label])}\n" for label in sorted(records)))
    draft.rename(MEASURED)
