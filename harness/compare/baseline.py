"""The part of a run that later runs are held against. It is also a small file, fit to commit."""

import re
from collections.abc import Sequence
from pathlib import Path

import yaml
from pydantic import BaseModel, ConfigDict, Field

from harness.bounded_yaml import load_yaml
from harness.compare.growth import graph_costs
from harness.errors import BadInput
from harness.metrics import Figure, Metrics
from harness.results.folder import check_format, open_run, validating
from harness.results.model import AxisValue, BoundarySearch, CaseResult, RankResult, Run
from harness.status import Status
from harness.text import read_text
from harness.units import MiB

FORMAT = 1
_HEADER = "# A vram-harness baseline. To accept a change: vram-harness baseline RUN --output FILE\n"
_PRINTED_RUN = re.compile(r'\s*\{.*"run_dir"\s*:', re.DOTALL)
#: Stands for a mode or size that is not known.
_UNKNOWN = "unknown"


class Platform(BaseModel):
    """Where a case ran."""

    emulated: bool
    gpu: str
    gpu_bytes: int
    driver: str
    compile_cache: str | None = None
    torch: str | None = None
    engine: str | None = None
    allocator: str | None = None
    box: str | None = None


class RankFigures(BaseModel):
    rank: int
    engine: int = 0
    #: With an extensible KV cache taken out of `non_torch_bytes`, where it would hide growth.
    metrics: Metrics
    #: By mode, then size. Those that cost nothing are left out.
    graphs_mib: dict[str, dict[int | str, int]] = {}
    #: The figures of each phase that are judged, with the KV cache taken out of the peaks.
    phases: dict[str, Metrics] = {}
    headroom_bound: bool = False
    #: Not even PyTorch's memory could be read, as without its caching allocator.
    unmeasured: bool = False

    @classmethod
    def of(cls, rank: RankResult) -> "RankFigures":
        metrics = rank.metrics.model_copy()
        if metrics.non_torch_bytes is not None:
            metrics.non_torch_bytes -= rank.engine_figures.get("kv_cache_mapped_bytes") or 0
        graphs: dict[str, dict[int | str, int]] = {}
        for (mode, size), cost in graph_costs(rank).items():
            if cost // MiB:
                graphs.setdefault(mode or _UNKNOWN, {})[size or _UNKNOWN] = cost // MiB
        return cls(
            rank=rank.rank,
            engine=rank.engine,
            metrics=metrics,
            graphs_mib=graphs,
            phases={
                name: Metrics(**dict(zip(PHASE_METRICS, figures, strict=True)))
                for name, figures in phase_figures(rank).items()
            },
            headroom_bound=rank.headroom_bound,
            unmeasured=bool(rank.headroom_note) and metrics.peak_allocated_bytes is None,
        )

    @property
    def graph_costs(self) -> dict[tuple[str | None, int | None], int]:
        return {
            (None if mode == _UNKNOWN else mode, size if isinstance(size, int) else None): mib * MiB
            for mode, sizes in self.graphs_mib.items()
            for size, mib in sizes.items()
        }


#: What is judged in each phase, in the order that `phase_figures` gives it.
PHASE_METRICS = ("peak_allocated_bytes", "min_headroom_bytes", "final_allocated_bytes")


def phase_figures(rank: RankResult) -> dict[str, tuple[Figure, Figure, Figure]]:
    """A phase that comes several times counts at its worst. Tuples, as a trend reads millions."""
    rows: dict[str, tuple[Figure, Figure, Figure]] = {}
    size, marked = rank.metrics.kv_cache_bytes or 0, any(r.phase == "kv_cache" for r in rank.phases)
    cache = found = 0
    for row in rank.phases:
        name, peak = row.phase, row.peak_allocated_bytes
        if name == "kv_cache":
            cache += row.allocated_bytes - found
        elif not marked and (peak or 0) >= size:
            cache = size
        # Serving may end before or after an engine has let its cache go.
        settled = row.allocated_bytes >= max(cache, found - cache // 2) or not size
        found = row.allocated_bytes
        # How requests fall into steps depends on timing, so only equal steps can be compared.
        if name == "serve" and (tokens := rank.engine_figures.get("largest_step_tokens")):
            name, settled = f"serve, {tokens} tokens a step", False
        if name == _UNKNOWN and size and settled:
            rows["the run"] = (None, None, found - cache)
        # Without the allocator's history, a phase's figures are only estimates.
        if name != _UNKNOWN and peak is not None and row.fragmentation_bytes is not None:
            now = (peak - cache, row.min_headroom_bytes, found - cache if settled else None)
            rows[name] = _worse(rows[name], now) if name in rows else now
    return rows


def _worse(*visits: Sequence[Figure]) -> tuple[Figure, Figure, Figure]:
    peaks, headrooms, finals = (
        [value for value in values if value is not None] for values in zip(*visits, strict=True)
    )
    return max(peaks), min(headrooms, default=None), max(finals, default=None)


class CaseFigures(BaseModel):
    id: str
    #: The matrix's name.
    group: str
    status: Status
    setting: Platform
    #: The spread of each metric over repeats.
    noise: dict[str, int] = {}
    ranks: list[RankFigures] = []
    #: It failed, likely by the emulator's fault.
    inconclusive: bool = False

    @classmethod
    def of(cls, case: CaseResult, run_name: str) -> "CaseFigures":
        assert case.environment
        return cls(
            id=case.id,
            group=case.group or run_name,
            status=case.status,
            setting=Platform.model_validate(case.environment.model_dump()),
            noise={metric: spread for metric, spread in case.noise.items() if spread},
            ranks=[RankFigures.of(rank) for rank in case.ranks],
            inconclusive=bool(case.emulator_limit),
        )


class BoundaryEdge(BaseModel):
    last_pass: AxisValue
    first_fail: AxisValue


class BoundaryFigures(BaseModel):
    case: str
    group: str
    param: str
    edges: list[BoundaryEdge]
    #: With no edge: whether every value tried passed.
    all_pass: bool = False
    #: With no edge: a failure that is likely the emulator's may hide one.
    inconclusive: bool = False

    @classmethod
    def of(cls, search: BoundarySearch, run_name: str) -> "BoundaryFigures":
        return cls(
            case=search.case,
            group=search.group or run_name,
            param=search.param,
            edges=[
                BoundaryEdge(last_pass=b.last_pass, first_fail=b.first_fail)
                for b in search.boundaries
            ],
            all_pass=all(probe.status == "pass" for probe in search.probes),
            inconclusive=not search.boundaries
            and any(probe.failure and probe.failure.emulator_limit for probe in search.probes),
        )


class Baseline(BaseModel):
    model_config = ConfigDict(populate_by_name=True)

    version: int = Field(default=FORMAT, alias="baseline")
    cases: list[CaseFigures]
    boundaries: list[BoundaryFigures] = []
    #: The whole run, where the baseline is a run folder. It explains more than the figures can.
    run: Run | None = Field(default=None, exclude=True)

    @classmethod
    def of(cls, run: Run) -> "Baseline":
        searches = (search for search in run.searches if isinstance(search, BoundarySearch))
        return cls(
            cases=[CaseFigures.of(case, run.name) for case in run.cases if case.environment],
            boundaries=[BoundaryFigures.of(search, run.name) for search in searches],
            run=run,
        )

    @classmethod
    def load(cls, path: Path) -> "Baseline":
        """From a run folder, the JSON that `run --json` printed, or a baseline file."""
        if path.is_dir() or path.name == "run.json" or _PRINTED_RUN.match(text := read_text(path)):
            return cls.of(open_run(path))
        try:
            document = load_yaml(text)
        except yaml.YAMLError as error:
            raise BadInput(f"{path} is damaged, perhaps by a merge: {error}") from error
        if not isinstance(document, dict) or "baseline" not in document:
            raise BadInput(f"{path} is neither a baseline file nor a run")
        check_format(path, document["baseline"], FORMAT)
        with validating(path):
            return cls.model_validate(document)

    def to_yaml(self) -> str:
        """A figure to a line, in a stable order, so that a diff shows just what changed."""
        body = self.model_dump(exclude_defaults=True)
        body["cases"].sort(key=lambda case: (case["group"], case["id"]))
        for rank in (rank for case in body["cases"] for rank in case.get("ranks", ())):
            for table in (rank.get("graphs_mib", {}), rank.get("phases", {})):
                table.update({name: _Inline(row) for name, row in table.items()})
        document = {"baseline": FORMAT, **body}
        return _HEADER + yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True)


class _Inline(dict[int | str, int]):
    pass


class _Dumper(yaml.SafeDumper):
    pass


_Dumper.add_representer(
    _Inline, lambda dumper, sizes: dumper.represent_mapping("tag:yaml.org,2002:map", sizes, True)
)
