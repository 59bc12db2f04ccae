"""Finds which of several changes matter.

A cause is a least set of changes that makes the good setting bad, and a fix a least set to take
back from the bad one. A fix has to break up every cause. So only such sets are tried, and one that
does not work leads to a cause that was not yet known.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import Literal

Changes = frozenset[str]
#: `neither` is no evidence against the changes, and no fix: a crash, say, or too tight a pass.
TrialResult = Literal["good", "bad", "neither"]
#: Launches the good setting with each of these sets of changes made.
Trial = Callable[[Sequence[Changes]], Sequence[TrialResult]]


@dataclass
class Explanation:
    #: Smallest first. Each was run.
    causes: list[Changes] = field(default_factory=list)
    fixes: list[Changes] = field(default_factory=list)
    #: False if the launches ran out while there could still be other causes and fixes.
    complete: bool = True


def explain(trial: Trial, keys: Sequence[str], limit: int | None = None) -> Explanation:
    """It must be known that none of `keys` is good and that all of them are bad."""
    everything = frozenset(keys)
    known: dict[Changes, TrialResult] = {frozenset(): "good", everything: "bad"}
    found = Explanation()

    def outcomes(*sets: Changes) -> list[TrialResult]:
        if new := [changes for changes in dict.fromkeys(sets) if changes not in known]:
            known.update(zip(new, trial(new), strict=True))
        return [known[changes] for changes in sets]

    def shrink(cause: Changes) -> Changes:
        for key in reversed(keys):
            if key in cause and outcomes(cause - {key}) == ["bad"]:
                cause -= {key}
        return cause

    alone = outcomes(*(everything - {key} for key in keys))
    needed = frozenset(key for key, outcome in zip(keys, alone, strict=True) if outcome != "bad")
    found.causes.append(shrink(needed if outcomes(needed) == ["bad"] else everything))

    for size in range(1, len(keys) + 1):
        for undone in map(frozenset, combinations(keys, size)):
            rest = everything - undone
            if any(fix <= undone for fix in found.fixes):
                continue
            if rest not in known and any(cause <= rest for cause in found.causes):
                continue
            if rest not in known and limit is not None and len(known) >= limit:
                found.complete = False
            elif outcomes(rest) == ["good"]:
                found.fixes.append(undone)
            elif known[rest] == "bad" and not any(cause <= rest for cause in found.causes):
                found.causes.append(shrink(rest))
    found.causes.sort(key=len)
    return found
