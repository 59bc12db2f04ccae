"""The table that compares the cards of a run whose cases have a `box`."""

import re
from dataclasses import dataclass

from harness.matrix.boxes import BOX
from harness.matrix.parameters import NAME
from harness.results.model import CaseResult, Run
from harness.units import format_size

TITLE = "Which card?"
#: The columns that hold numbers.
FIGURES = ("Headroom", "KV tokens", "Full-length requests")
_CAUSES = {
    "kv_cache_too_small": "KV cache too small",
    "startup_free_memory": "too little free at start",
    "device_oom": "out of memory",
    "driver_oom": "out of memory",
}
_MARKS = {
    "unchecked": "no real figure has checked this card's profile.",
    "marginal": "the emulator's error could turn the verdict round.",
}


@dataclass(frozen=True)
class CardRow:
    box: str
    #: What else the case's id shows.
    rest: str
    #: None where the case failed for a reason that says nothing of the card.
    fits: bool | None
    verdict: str
    #: Under `FIGURES`.
    figures: tuple[str, str, str]
    marks: list[str]

    @property
    def name(self) -> str:
        return f"{self.box} {self.rest}".strip()


@dataclass(frozen=True)
class CardTable:
    rows: list[CardRow]
    #: Sentences that say how to read it.
    key: list[str]


def card_table(run: Run) -> CardTable | None:
    """Cases that differ only in their box come together. None if no case ran on its own box."""
    if not any(map(_box, run.cases)):
        return None
    cases = [c for c in run.cases if _box(c) or (not c.environment and BOX in c.params)]
    several = len({case.group for case in cases}) > 1
    lengths = {length for case in cases if (length := _length(case))}
    groups: dict[str, list[CardRow]] = {}
    for case in cases:
        rest = [case.group] if several and case.group else []
        parts = re.split(rf",(?={NAME}=)", case.id)
        rest += [part for part in parts if part.partition("=")[0] not in (BOX, "default")]
        row = _row(case, " ".join(rest), with_length=len(lengths) > 1)
        groups.setdefault(row.rest, []).append(row)
    rows = [row for group in groups.values() for row in group]

    key = ["All are emulated. Headroom is on the tightest GPU."]
    if lengths:
        shared = f" ({min(lengths):,})" if len(lengths) == 1 else ""
        key.append(f"Full-length requests are KV tokens over max_model_len{shared}.")
    if lengths and any(
        case.params.get("dp", 1) * case.params.get("instances", 1) > 1 for case in cases
    ):
        key.append("Both are for one replica.")
    key += [f"{m.title()}: {why}" for m, why in _MARKS.items() if any(m in r.marks for r in rows)]
    return CardTable(rows, key)


def _row(case: CaseResult, rest: str, with_length: bool) -> CardRow:
    fits, verdict = _verdict(case)
    headroom = tokens = requests = "-"
    if fits and (spare := case.metrics.min_headroom_bytes) is not None:
        headroom = "≥ " * case.headroom_bound + format_size(spare)
    if fits and (count := case.metrics.kv_tokens) is not None:
        tokens = f"{count:,}"
        if length := _length(case):
            # Rounded down, so that a request which does not quite fit is not counted.
            requests = f"{count * 10 // length / 10:,.1f}" + f" of {length:,}" * with_length
    holds = {"unchecked": case.profile_checked is False, "marginal": case.marginal}
    marks = [mark for mark in _MARKS if holds[mark]]
    return CardRow(str(case.params[BOX]), rest, fits, verdict, (headroom, tokens, requests), marks)


def _verdict(case: CaseResult) -> tuple[bool | None, str]:
    if case.status == "pass" and not case.ranks:
        return None, "unknown: not measured"
    if case.status == "pass":
        if any(finding.kind == "budget" for finding in case.findings):
            return True, "yes, over budget"
        # SGLang starts with such a cache, and refuses the requests that overflow it.
        short = 0 < (case.metrics.kv_tokens or 0) < (_length(case) or 0)
        return True, "only shorter requests" if short else "yes"
    if case.status != "oom" or not case.failure:
        return None, f"unknown: {case.status}"
    failure = case.failure
    if failure.kind not in _CAUSES:
        return None, f"unknown: {failure.kind}"
    if failure.kind.endswith("_oom") and failure.phase != "unknown":
        return False, f"no: OOM in {failure.phase}"
    return False, f"no: {_CAUSES[failure.kind]}"


def _box(case: CaseResult) -> str | None:
    return case.environment.box if case.environment else None


def _length(case: CaseResult) -> int | None:
    """As the engine resolved it, which may depend on the card."""
    lengths = (rank.engine_figures.get("max_model_len") for rank in case.ranks)
    return max(filter(None, lengths), default=None)
