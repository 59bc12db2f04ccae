"""Keeps every released module path and name importing, wherever it lives now."""

import importlib.util
import sys
from importlib.machinery import ModuleSpec, PathFinder
from types import CodeType, ModuleType
from typing import Any

#: `module` or `module:name` in a release, and where it is now. A package takes its modules along.
#: A side of the colon that is left empty goes with the module, or keeps its name.
MOVES = {
    "bisecting": "search.revisions",
    "bisecting.bench": "search.revisions.launcher",
    "bisecting.bench:Bench": ":RevisionLauncher",
    "bisecting.bench:Setting": ":Overrides",
    "bisecting.bench:Trial": ":RevisionResult",
    "bisecting.commits": "search.commits",
    "bisecting.inquiry": "search.revisions.bisection",
    "bisecting.releases": "search.releases",
    "bisecting.relief": "search.revisions.fit",
    "bisecting.relief:guess_relief": ":guess_fit",
    "bisecting.survey": "search.revisions.scan",
    "bisecting.survey:Survey": ":Scan",
    "buildkite": "ci.buildkite",
    "buildkite.artifacts": "ci.artifacts",
    "buildkite.baselines:committed_file": "ci.baselines:",
    "buildkite.baselines:fetch_history": "ci.history:",
    "buildkite.stage": "ci.stage",
    "buildkite.steps:Batch": "ci.shards:ShardGroup",
    "buildkite.verdict": "ci.verdict",
    "buildkite.verdict:Verdict": ":BuildVerdict",
    "cli.bisect.flags": "cli.options",
    "cli.bisect.flags:Metric": ":MetricName",
    "cli.bisect.revisions": "api",
    "cli.bisect.revisions:bisect_and_show": "released:",
    "cli.damage": "released",
    "cli.options:Json": ":AsJson",
    "cli.options:MatrixFile": ":MatrixPath",
    "cli.options:Settings": ":SetOptions",
    "cli.output:announce": "api:",
    "cli.searches:run_search": "released:",
    "cluster.dirt": "cluster.occupancy",
    "cluster.dirt:DirtWatch": ":OccupancyMonitor",
    "cluster.janitor": "cluster.watchdog",
    "cluster.keeper": "cluster.subreaper",
    "cluster.keeper:Keeper": ":Subreaper",
    "cluster.pulse": "cluster.health",
    "cluster.pulse:Pulse": ":HealthCheck",
    "cluster.stage": "cluster.staging",
    "cluster.stage:Stage": ":StagedLaunch",
    "doctor:Status": ":CheckStatus",
    "engine": "injected.engine",
    "engine.budget:Budget": ":MemoryBudget",
    "engine.model:Vocabulary": ":VocabEmbedding",
    "engine.runner:Runner": ":ModelRunner",
    "engine.settings:Settings": ":EngineSettings",
    "gate": "run.reruns",
    "gate:updated_baseline": "compare.update:",
    "gpus.profiles:Line": ":OneLine",
    "matrix.document:MAX_DEPTH": "bounded_yaml:",
    "matrix.workload:Kind": "matrix.kinds:WorkloadKind",
    "matrix.workload:Launch": ":LaunchMode",
    "probe": "injected.probe",
    "probe.stacks:Place": ":SourceLine",
    "probe.vllm.versions:kv_cache": "injected.probe.vllm.kv_cache:",
    "pytest_plugin.messages:Settings": ":HostSettings",
    "report.buildkite": "ci.buildkite.markup",
    "report.digest": "report.summary",
    "report.digest:Digest": ":Summary",
    "report.html": "report.formats.html",
    "report.html.grid:Grid": ":CaseGrid",
    "report.html.searches:Step": ":StepCard",
    "report.junit": "report.formats.junit",
    "report.markdown": "report.formats.markdown",
    "results.advice": "diagnosis.advice",
    "results.assembly": "run.assembly",
    "results.baseline": "compare.baseline",
    "results.baseline:Edge": ":BoundaryEdge",
    "results.baseline:Setting": ":Platform",
    "results.blame": "diagnosis.blame",
    "results.comparison": "compare.comparison",
    "results.diagnosis": "diagnosis.launch",
    "results.events": "measure.events",
    "results.failure:Kind": ":FailureKind",
    "results.graphs": "measure.graphs",
    "results.growth": "compare.growth",
    "results.intervals": "measure.intervals",
    "results.intervals:Reading": ":MemoryReading",
    "results.logs": "diagnosis.logs",
    "results.logs.progress:History": ":PhaseLog",
    "results.logs.sieve": "diagnosis.logs.excerpts",
    "results.logs.sieve:sift": ":select_excerpts",
    "results.logs.sightings": "diagnosis.logs.occurrences",
    "results.logs.sightings:Sighting": ":Occurrence",
    "results.logs.sightings:sightings": ":occurrences",
    "results.model:LOWER_IS_WORSE": "metrics:",
    "results.ranks": "measure.ranks",
    "results.shards": "run.merge",
    "results.tolerance": "compare.rule",
    "results.tolerance:DEFAULT_BYTES": "metrics:",
    "results.trust": "measure.marginal",
    "results.trust:qualify": ":mark_marginal",
    "results.verdict": "compare.expectations",
    "runner": "run.runner",
    "search.aim": "search.algorithms.aim",
    "search.boundary": "search.algorithms.boundary",
    "search.edge": "search.algorithms.edge",
    "search.graphs": "search.algorithms.graphs",
    "search.levels": "search.algorithms.levels",
    "search.levels:Verdict": ":Relation",
    "search.reading": "search.algorithms.reading",
    "search.reading:Verdict": ":PointStatus",
    "search.steps": "search.algorithms.steps",
    "search.steps:Evaluate": ":EvaluateAttempts",
    "search.subsets": "search.algorithms.subsets",
    "search.subsets:Outcome": ":TrialResult",
    "searching": "search",
    "searching:Boundary": "results.model:",
    "searching:BoundarySearch": "results.model:",
    "searching:ParamsBisect": "results.model:",
    "searching:Probe": "results.model:",
    "searching:bisect_params": "search.params:",
    "searching:declared_boundaries": "search.boundary:",
    "searching:find_boundary": "search.boundary:",
    "searching.boundary:distinct": "matrix.questions:",
    "searching.prober": "search.launcher",
    "searching.prober:Prober": ":Launcher",
    "session": "run.session",
    "sharding": "run.sharding",
    "workloads.environments": "packages.environments",
    "workloads.environments:Environment": ":VirtualEnv",
    "workloads.planner:Host": ":LaunchHost",
    "workloads.releases": "packages.index",
    "workloads.replay": "run.replay",
    "workloads.scripts": "injected.scripts",
    "workloads.scripts.cotenant:NotEnoughFreeMemory": ":CotenantTooLarge",
}
_LOST_NAMES = {old.partition(":")[0] for old in MOVES}


def _home(module: str) -> str:
    parent, _, leaf = module.rpartition(".")
    return MOVES.get(module) or (f"{_home(parent)}.{leaf}" if parent else module)


class _OldPath:
    """Loads a module that is gone as a stand-in, and gives one that stayed its old names."""

    def __init__(self, old: str, loader: Any) -> None:
        self._old, self._loader = old, loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = self._find
        if self._loader:
            self._loader.exec_module(module)
        else:  # Now, so that looking at the stand-in later can neither import nor fail.
            importlib.import_module(f"harness.{_home(self._old)}")

    def get_code(self, name: str) -> CodeType:
        """For `python -m`."""
        run = f"__import__('runpy')._run_module_as_main('harness.{_home(self._old)}')"
        return self._loader.get_code(name) if self._loader else compile(run, name, "exec")

    def _find(self, name: str) -> Any:
        move = MOVES.get(f"{self._old}:{name}")
        if not move and (self._loader or name == "__path__"):
            raise AttributeError(f"module 'harness.{self._old}' has no attribute {name!r}")
        home, _, new = (move or "").partition(":")
        found = getattr(importlib.import_module(f"harness.{home or _home(self._old)}"), new or name)
        if isinstance(found, ModuleType) and found.__name__.endswith(f"{_home(self._old)}.{name}"):
            return importlib.import_module(f"harness.{self._old}.{name}")  # It has old names too.
        return found


class _Finder:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        old = name.removeprefix("harness.")
        if old == name or (old not in _LOST_NAMES and _home(old) == old):
            return None
        # Git leaves a moved package's folder behind if it holds bytecode, and that has no origin.
        if (spec := PathFinder.find_spec(name, path)) and spec.origin:
            spec.loader = _OldPath(old, spec.loader)  # type: ignore[assignment]
            return spec
        if (moved := importlib.util.find_spec(f"harness.{_home(old)}")) is None:
            return None
        is_package = moved.submodule_search_locations is not None
        return ModuleSpec(name, _OldPath(old, None), is_package=is_package)  # type: ignore[arg-type]


sys.meta_path.insert(0, _Finder())
