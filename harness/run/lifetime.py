"""Adds to a case's result what its ranks show of leaks, tests, and the holders at an OOM."""

from collections.abc import Iterator

from harness.diagnosis.blame import Blame
from harness.matrix import Case
from harness.matrix.location import sample
from harness.measure.events import Event, Trace
from harness.measure.holders import held_lines, of_gpu
from harness.measure.ranks import Rank
from harness.measure.suite import fixtures_in, left_by_earlier_tests, tests_in
from harness.measure.trend import MIN_ROUNDS
from harness.results.failure import Holders
from harness.results.model import CaseResult, RankResult
from harness.units import MiB, format_size

_CURES = {
    "kept": "Free it when that test ends.",
    "garbage": "It is garbage, so gc.collect() after each test would free it.",
    "failed": "That test raised, and its traceback kept its locals, so mend that test first.",
}
_PARTS = {
    "parameter_bytes": "weights_bytes",
    "gradient_bytes": "gradient_bytes",
    "optimizer_bytes": "optimizer_bytes",
    "activation_bytes": "activation_bytes",
}


def add_lifetime(
    result: CaseResult, case: Case, traces: list[Trace], ranks: list[Rank], blame: Blame | None
) -> None:
    """`ranks` are in the order of the result's."""
    if leaks := [rank.leak for rank in result.ranks if rank.leak]:
        result.leaks = max(leaks, key=lambda leak: leak.total_bytes).lines
    result.tests, result.fixtures = tests_in(traces, ranks), fixtures_in(traces)
    if blame and blame.is_memory:
        own = (r for r in ranks if r.trace is blame.trace and r.number == blame.failure.rank)
        if rank := next(own, None):
            _name_holders(blame, rank)
            _name_tests(blame, rank, ranks)
    result.notes += _notes(result, case)
    if result.failure and result.failure.test:
        ran_out = (event["nodeid"] for trace in traces for event in trace.all("test_oom"))
        if others := [name for name in ran_out if name != result.failure.test]:
            result.notes.append(f"These tests ran out of memory too: {sample(others)}.")


def _name_tests(blame: Blame, rank: Rank, ranks: list[Rank]) -> None:
    failure = blame.failure
    if not (failed := rank.trace.all("test_oom")):
        return
    failure.test = failed[0]["nodeid"]
    holders = left_by_earlier_tests(ranks, rank.gpu, blame.time)
    taken = sum(holder["bytes"] for holder in holders)
    short = (failure.requested_bytes or 0) - (failure.free_bytes or 0)
    advice = [_took_room(each) for each in holders if each["bytes"] >= max(taken / 10, MiB)]
    parts = failure.holders or Holders()
    # One block keeps its whole segment. That is the earlier tests' doing if little else is alive.
    alone = taken >= 0.9 * (parts.tensor_bytes or 0)
    pinned = (parts.fragmentation_bytes or 0) * (alone and taken < short)
    if advice and taken + pinned >= short > 0:
        cause = (
            f"The cause is not in this test. It was {format_size(short)} short, "
            f"and earlier tests hold {format_size(taken)}"
        )
        if pinned:
            cause += f", which keeps {format_size(pinned)} of cache from being released"
        failure.advice = [f"{cause}.", *advice]
    elif 10 * taken >= short:
        failure.advice += advice


def _took_room(holder: Event) -> str:
    words = f"{holder['name']} left {format_size(holder['bytes'])}"
    for line in held_lines(holder["rows"]):
        words += f", from {line.file}:{line.line}" + f" (called at {line.caller})" * bool(
            line.caller
        )
    return f"{words}. {_CURES[holder['state']]}"


def _name_holders(blame: Blame, rank: Rank) -> None:
    failure = blame.failure
    if (holders := failure.holders) is None:
        return
    seen = of_gpu(rank.trace.events, "holders", rank.gpu)
    if (event := next((each for each in seen if each["time"] >= blame.time), None)) is None:
        return
    failure.lines = held_lines(event["rows"])
    if event["parts"] and holders.weights_bytes is None:
        for part, name in _PARTS.items():
            size = min(event["parts"][part], holders.tensor_bytes or 0)
            holders.tensor_bytes = (holders.tensor_bytes or 0) - size
            setattr(holders, name, size)


def _notes(result: CaseResult, case: Case) -> Iterator[str]:
    rounds = max((rank.rounds for rank in result.ranks), default=0)
    if case.workload.round and result.ranks and result.status == "pass" and rounds < MIN_ROUNDS:
        called = f"{rounds} of its calls ended while the GPU was in use"
        if not rounds and not case.workload.round.startswith("__main__:"):
            called += ". If it is in the script that was run, its module is __main__"
        yield f"A leak takes {MIN_ROUNDS} rounds of {case.workload.round} to measure, and {called}."
    growing = max(result.ranks, key=lambda rank: rank.steady_growth_bytes, default=None)
    if growing and growing.steady_growth_bytes and not result.tests:
        yield _growth_note(growing)


def _growth_note(rank: RankResult) -> str:
    note = (
        f"Memory grew steadily on rank {rank.rank}, by {format_size(rank.steady_growth_bytes)} "
        "in the later part of the run, and had not stopped. That may be a leak."
    )
    line = max(rank.peak_lines, key=lambda line: line.tensors or 0, default=None)
    if line and (line.tensors or 0) >= MIN_ROUNDS:
        note += f" {line.file}:{line.line} held {line.tensors} tensors at the peak."
    return f"{note} To measure it, name the function that repeats with --round or workload.round."
