"""Turns what a launch left in its folder into a case's result."""

import textwrap
from pathlib import Path

from harness.cluster.outcome import Outcome
from harness.compare.expectations import tolerances_of
from harness.diagnosis.blame import Blame, last_words
from harness.diagnosis.launch import diagnose, where_it_hung
from harness.diagnosis.limits import mark_emulator_limit, uncomputed_size_notes
from harness.diagnosis.survival import first_fatal_oom
from harness.emulator.stand_ins import stand_in_notes
from harness.injected.probe.collector import without_collector
from harness.matrix import Case
from harness.measure.events import Trace, read_traces
from harness.measure.marginal import mark_headroom, mark_marginal
from harness.measure.plausibility import check_figures
from harness.measure.ranks import derive_ranks, result_of
from harness.measure.teardown import add_retained
from harness.measure.weights import check_weights
from harness.metrics import METRICS, Metrics
from harness.results.model import CaseResult, Environment, RankResult
from harness.run.lifetime import add_lifetime
from harness.status import Status
from harness.workloads.launch import Launch


@without_collector()
def assemble(
    case: Case, launch: Launch, outcome: Outcome, folder: Path, commit: str | None
) -> CaseResult:
    """Measures, diagnoses a failure, and notes what a reader should know."""
    traces = read_traces(folder / "events")
    ranks = derive_ranks(traces, launch, [gpu.uuid for gpu in outcome.gpus])

    status: Status = "pass"
    failure = blame = None
    if outcome.timed_out or any(exit.code != 0 and not exit.stopped for exit in outcome.exits):
        if blame := diagnose(launch, outcome, traces, ranks, folder / "logs", case):
            failure = blame.failure
        else:
            failure = where_it_hung(ranks, launch.timeout or 0)
        mark_emulator_limit(failure, blame, outcome, folder / "logs", launch.cwd)
        status = "timeout" if blame is None else "oom" if blame.is_memory else "error"

    fatal_ooms = {trace: first_fatal_oom(trace, outcome, blame) for trace in traces}
    results = [result_of(r, outcome.started, fatal_ooms[r.trace], status != "pass") for r in ranks]
    add_retained(ranks, results)
    deaths = [b for t in traces if (b := last_words(t)) and b.is_memory and not b.inferred]
    if early := outcome.stopped_early and status == "pass":
        for measured in results:
            entered = [row.phase for row in measured.phases]
            known = {
                n for n, metric in METRICS.items() if n == launch.until or metric.is_known(entered)
            }
            measured.metrics = Metrics(**measured.metrics.model_dump(include=known))
    elif status == "pass":
        for rank, measured in zip(ranks, results, strict=True):
            measured.metrics.caught_ooms = measured.caught_ooms
            measured.metrics.oom_deaths = sum(death.trace is rank.trace for death in deaths)
    doubts = check_figures(ranks, results, folder / "logs", finished=status == "pass")
    doubts += check_weights(traces, results)
    result = CaseResult(
        id=case.id,
        params=case.params,
        status=status,
        emulated=outcome.machine.emulated,
        failure=failure,
        metrics=Metrics.worst([rank.metrics for rank in results]),
        lower_bound=status != "pass",
        stopped_early=early,
        ranks=results,
        tolerances=tolerances_of(case),
        notes=[*launch.notes, *_notes(traces, results, outcome, status), *doubts],
        unknown_calls=outcome.unknown_calls,
        stand_ins=outcome.stand_ins,
        environment=_environment(traces, outcome, commit),
        seconds=round(outcome.ended - outcome.started, 2),
    )
    if status == "pass":
        result.notes += map(_unnoticed, deaths)
    if early:
        result.notes.append(f"It was stopped once {launch.until} was known.")
        return result
    add_lifetime(result, case, traces, ranks, blame)
    mark_headroom(result)
    if outcome.machine.emulated:
        mark_marginal(result, outcome.machine.checked, outcome.machine.error_share)
    return result


def _notes(
    traces: list[Trace], ranks: list[RankResult], outcome: Outcome, status: Status
) -> list[str]:
    notes = sorted({event["text"] for trace in traces for event in trace.all("complaint")})
    if not ranks and status == "pass":
        notes.append(
            "Nothing was measured: no Python process used a GPU through PyTorch. "
            "(python -I, -E or -S, or a new PYTHONPATH, keeps the probe out.)"
        )
    if any(rank.whole_device for rank in ranks):
        notes.append(
            "NVML hides process ids here, so non-torch and graph figures are whole-device "
            "deltas. A neighbour that changed during the run is counted in them."
        )
    if caught := sum(rank.caught_ooms for rank in ranks):
        notes.append(f"The workload survived {caught} OOM error{'s' * (caught > 1)}.")
    if outcome.timed_out and status == "oom":
        notes.append("A process died of this, and the rest waited for it until the timeout.")
    if hung := ", ".join(map(str, outcome.hung_at_exit)):
        notes.append(f"Process {hung} had finished its program and hung at exit, so it was ended.")
    if outcome.unknown_calls:
        notes.append(f"The emulator does not model {', '.join(outcome.unknown_calls)}.")
    # An engine sizes its buffers by its settings. It would be flagged for a line of its log.
    if status == "pass" and not any(trace.last("engine") for trace in traces):
        notes += uncomputed_size_notes(outcome.reads)
    return notes + stand_in_notes(outcome.stand_ins)


def _unnoticed(death: Blame) -> str:
    assert death.trace
    cause = textwrap.shorten(death.failure.message, 100, placeholder=" ...")
    return f"Process {death.trace.pid} died, though {death.name} exited with 0: {cause}"


def _environment(traces: list[Trace], outcome: Outcome, commit: str | None) -> Environment:
    user = next((trace for trace in traces if trace.totals), None)
    cuda = (user.last("cuda") if user else None) or {}
    engine = next((event for trace in traces if (event := trace.last("engine"))), {})
    caches = [event["state"] for trace in traces for event in trace.all("compile_cache")]
    return Environment(
        emulated=outcome.machine.emulated,
        gpu=outcome.gpus[0].name,
        gpu_bytes=outcome.gpus[0].total,
        driver=outcome.machine.driver,
        host=outcome.machine.host,
        python=user.python if user else None,
        torch=cuda.get("torch"),
        cuda=cuda.get("cuda"),
        engine=engine.get("name"),
        engine_variables=engine.get("variables", {}),
        compile_cache=min(filter(None, caches), default=None),
        allocator=cuda.get("allocator"),
        commit=commit,
        profile=outcome.machine.profile,
    )
