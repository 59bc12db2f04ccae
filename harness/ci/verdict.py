"""What a run means for a build: red, a soft failure or green; and what is worth a bisect."""

from dataclasses import dataclass

from harness.errors import ExitCode
from harness.metrics import LOWER_IS_WORSE, METRICS
from harness.report.comparison import coverage
from harness.report.wording import plural
from harness.results.changes import Change
from harness.results.model import CaseResult, Finding, Run


@dataclass(frozen=True)
class BuildVerdict:
    #: INCONCLUSIVE is the soft failure.
    code: ExitCode
    reason: str


@dataclass(frozen=True)
class Suspect:
    case: str
    #: None follows the OOM.
    metric: str | None


def decide(run: Run) -> BuildVerdict:
    """Red, a soft failure or green, with the reason."""
    comparison = run.comparison
    flagged = sum(any(not _is_advice(c, finding) for finding in c.findings) for c in run.cases)
    if flagged:
        return BuildVerdict(
            ExitCode.FINDING, f"failed, with findings in {plural(flagged, 'case')}."
        )
    if comparison and any(part.verdict == "regressed" for part in comparison.boundaries):
        return BuildVerdict(ExitCode.FINDING, "failed, because a boundary moved inwards.")
    # Not MACHINE_FAULT: the shard has had its retries, and retrying the gate would not help.
    if skipped := sum(case.status == "skipped" for case in run.cases):
        reason = f"failed, because {plural(skipped, 'case')} did not run."
        return BuildVerdict(ExitCode.FINDING, f"{reason} Retry the shard, and then the gate.")
    if any(case.findings for case in run.cases):
        reason = "advice only. The verdict is within the emulator's error; confirm it on real GPUs."
        return BuildVerdict(ExitCode.INCONCLUSIVE, reason)
    if unrun := sum(case.inconclusive for case in run.cases):
        reason = f"inconclusive, because the emulator could not run {plural(unrun, 'case')}."
        return BuildVerdict(ExitCode.INCONCLUSIVE, f"{reason} Confirm on real GPUs.")
    if comparison is None:
        return BuildVerdict(ExitCode.INCONCLUSIVE, "no baseline, so a regression would go unseen.")
    if comparison.verdict == "unknown":
        return BuildVerdict(
            ExitCode.INCONCLUSIVE, f"not compared. {' '.join(comparison.reasons[:3])}"
        )
    return BuildVerdict(ExitCode.OK, f"passed. {coverage(comparison)}")


def suspect(run: Run) -> Suspect | None:
    """A new OOM, or else the case that grew most."""
    results = {case.id: case for case in run.cases}
    found: list[tuple[float, Suspect]] = []
    for part in run.comparison.cases if run.comparison else ():
        result, worse = results[part.id], [change for change in part.changes if change.worse]
        # An engine's parts come first, then peaks. Headroom and KV tokens only follow from them.
        grown = [change for change in worse if change.what in METRICS]
        grown.sort(key=lambda change: change.what in LOWER_IS_WORSE)
        if result.status == "oom" and any(change.base == "pass" for change in worse):
            if grown or not result.marginal:
                found.append((float("inf"), Suspect(part.id, None)))
        elif result.status == "pass" and grown:
            found.append((max(map(_bytes, grown)), Suspect(part.id, grown[0].what)))
    return max(found, key=lambda pair: pair[0])[1] if found else None


def _is_advice(case: CaseResult, finding: Finding) -> bool:
    """Only the status is in doubt. Growth shows against the same emulator, error and all."""
    return case.marginal and "status" in (finding.kind, finding.metric)


def _bytes(change: Change) -> int:
    return int(abs(change.new - change.base)) if change.what.endswith("_bytes") else 0
