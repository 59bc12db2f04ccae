"""Tells the OOM errors after which a process carried on from those on its way down."""

from itertools import groupby

from harness.cluster.outcome import Outcome
from harness.diagnosis.blame import Blame, allocations_until, last_words
from harness.measure.events import Event, Trace

_START_UP = ("load", "profile", "kv_cache", "capture", "warmup")


def first_fatal_oom(trace: Trace, outcome: Outcome, blame: Blame | None) -> Event | None:
    """The process survived every OOM before this one, and none from it on."""
    ooms = [event for event in trace.all("sample") if event["why"] == "oom"]
    death = _time_of_death(trace, outcome, blame, ooms) if ooms else None
    if death is None:
        return None
    # An OOM raised while another is being handled shares its traceback.
    chains = (error["chain"] for error in trace.all("error") if error["fatal"])
    chained = sum(link["type"] == "OutOfMemoryError" for link in next(chains, ()))
    survived = [oom for oom in ooms if oom["time"] <= death]
    del survived[max(0, len(survived) - chained) :]
    while survived and not _carried_on(trace, survived[-1], death):
        death = survived.pop()["time"]
    return next(iter(ooms[len(survived) :]), None)


def _time_of_death(
    trace: Trace, outcome: Outcome, blame: Blame | None, ooms: list[Event]
) -> float | None:
    """When the process failed for lack of memory, if it did."""
    if blame and blame.oom and blame.oom in ooms:
        return float(blame.oom["time"])
    words = last_words(trace)
    if words is None or not words.is_memory:
        return None
    clean = any(e.name == trace.name and e.code == 0 and not e.stopped for e in outcome.exits)
    # A program may catch an OOM as the last thing it does with the GPU.
    return None if words.inferred and clean else words.time


def _carried_on(trace: Trace, oom: Event, death: float) -> bool:
    if oom["phase"] not in _START_UP:
        return allocations_until(trace, oom["time"]) < allocations_until(trace, death)
    # Every retry allocates, so a start has got over an OOM only if it then got further.
    samples = [sample for sample in trace.all("sample") if sample["time"] <= death]
    reached: set[str | None] = set()
    for phase, _ in groupby(s["phase"] for s in samples if s["time"] <= oom["time"]):
        reached = {None, phase} if phase == "load" else {*reached, None, phase}
    return any(s["phase"] not in reached for s in samples if s["time"] > oom["time"])
