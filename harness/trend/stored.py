"""Finds runs and reads only their figures. Timelines and graphs, most of a file, are skipped."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
from pydantic import BaseModel

from harness.errors import BadInput
from harness.metrics import METRICS, Metrics
from harness.results.folder import open_run
from harness.results.model import SCHEMA, Environment, Invocation, Limits, Tolerance
from harness.results.trend import SkippedRun
from harness.status import Status

HASH = re.compile(r"[0-9a-f]{40}(?:[0-9a-f]{24})?")

if TYPE_CHECKING:
    StoredMetrics = Metrics
else:
    StoredMetrics = msgspec.defstruct("StoredMetrics", [(m, int | None, None) for m in METRICS])


class StoredPhase(msgspec.Struct):
    phase: str
    allocated_bytes: int
    peak_allocated_bytes: int | None
    min_headroom_bytes: int | None
    fragmentation_bytes: int | None = None


class StoredRank(msgspec.Struct):
    rank: int
    metrics: StoredMetrics
    engine: int = 0
    headroom_bound: bool = False
    phases: list[StoredPhase] = []
    engine_figures: dict[str, int | None] = {}


class StoredFailure(msgspec.Struct):
    emulator_limit: str | None = None


class StoredCase(msgspec.Struct):
    id: str
    params: dict[str, Any]
    status: Status
    expected: Status = "pass"
    failure: StoredFailure | None = None
    group: str | None = None
    metrics: StoredMetrics = msgspec.field(default_factory=StoredMetrics)
    headroom_bound: bool = False
    ranks: list[StoredRank] = []
    tolerances: dict[str, Tolerance] = {}
    budgets: dict[str, Limits] = {}
    noise: dict[str, int] = {}
    environment: Environment | None = None


class StoredRun(msgspec.Struct):
    name: str
    started: datetime
    box: str
    schema: int = SCHEMA
    cases: list[StoredCase] = []
    invocation: Invocation | None = None


def _validated(model: type[BaseModel], value: object) -> BaseModel:
    return model.model_validate(value)


_DECODER = msgspec.json.Decoder(StoredRun, dec_hook=_validated)


def run_files(paths: Iterable[Path], skipped: list[SkippedRun]) -> Iterator[Path]:
    """The runs that are named, and those beneath the folders that are. Each comes once."""
    seen = set()
    for path in paths:
        if not path.exists():
            raise BadInput(f"{path} is neither a store nor a run: it does not exist")
        for file in _beneath(path, skipped) if path.is_dir() else [path]:
            if (real := file.resolve()) not in seen:
                seen.add(real)
                yield file


def _beneath(top: Path, skipped: list[SkippedRun]) -> Iterator[Path]:
    def unreadable(error: OSError) -> None:
        skipped.append(SkippedRun(error.filename, f"cannot be read: {error.strerror}"))

    for folder, inner, files in os.walk(top, onerror=unreadable):
        inner.sort()
        if "run.json" in files:
            inner.clear()  # Its repeats and earlier runs are not history.
            yield Path(folder, "run.json")


def stored_commit(file: Path) -> str | None:
    """The commit under which a store keeps this run, as `COMMIT/LANE/run.json`."""
    return next((up.name for up in file.absolute().parents[:2] if HASH.fullmatch(up.name)), None)


def read_run(file: Path, skipped: list[SkippedRun]) -> StoredRun | None:
    """None, with an entry in `skipped`, if the run is damaged."""
    with suppress(OSError, ValueError, RecursionError):
        run = _DECODER.decode(file.read_bytes())
        if run.cases and run.schema == SCHEMA:
            return run
    # The whole reader knows other encodings and runs that were killed, and says what is wrong.
    try:
        return _DECODER.decode(open_run(file).to_json())
    except ValueError as error:
        skipped.append(SkippedRun(str(file), f"is damaged: {error}"))
    except BadInput as error:
        problem = str(error).removeprefix(f"{file.absolute()} ")
        reason = re.sub(r"\. (Restore it, or run|Run it) again\.$", "", problem)
        skipped.append(SkippedRun(str(file), reason))
    return None
