"""Checks the steps of a bisect against the short cuts that it took."""

from harness.results.culprits import Culprit, HiddenStep, Shift
from harness.search.algorithms.steps import Span
from harness.search.revisions.launcher import BORROWED
from harness.search.revisions.scan import Scan


def check_wheels(scan: Scan) -> None:
    """Where the sides of a step borrowed from two releases, runs one side on both."""
    for step in list(scan.steps):
        sides = (step.previous, step.revision)
        trials = [scan.launcher.attempts(side, step.setting)[0] for side in sides]
        old, new = (
            trial.result.environment and trial.result.environment.borrowed for trial in trials
        )
        if not old or not new or old == new:
            continue
        before, after = (_level(scan, side, step.setting) for side in sides)
        assert before is not None and after is not None
        # Either commit may fail to start with the other's release.
        if (crossed := _level(scan, step.previous, {**step.setting, BORROWED: new})) is not None:
            own, wheels = Span(0, 1, crossed, after), Span(0, 1, before, crossed)
        elif (crossed := _level(scan, step.revision, {**step.setting, BORROWED: old})) is not None:
            own, wheels = Span(0, 1, before, crossed), Span(0, 1, crossed, after)
        else:
            scan.notes.append(
                f"{step.revision[:10]} needs {new} and the commit before it {old}, so the step "
                "may come from any native code or dependency that differs between those."
            )
            continue
        if not _counts(scan, wheels):
            scan.notes.append(
                f"The change from {old} to {new} is not what {step.revision[:10]} does."
            )
            continue
        scan.hidden.append(_between_wheels(scan, step, wheels, [old, new]))
        if _counts(scan, own):
            scan.steps[scan.steps.index(step)] = step.model_copy(update=scan.scale.shift(own))
        else:
            scan.steps.remove(step)


def confirm_at_full_size(scan: Scan) -> None:
    """Runs each culprit and its parent again without `layers`."""
    for step in scan.steps:
        setting = {**step.setting, "layers": None}
        scan.launcher.run([(step.previous, 0), (step.revision, 0)], setting, scan.width)
        before, after = (_level(scan, side, setting) for side in (step.previous, step.revision))
        if before is None or after is None:
            scan.notes.append(
                f"{step.revision[:10]} is not confirmed: the whole model does not run."
            )
            continue
        span = Span(0, 1, before, after)
        if before != after:
            step.full_size = Shift(previous=step.previous, **scan.scale.shift(span))
        if not _counts(scan, span) or (span.change > 0) != step.worse:
            scan.notes.append(
                f"{step.revision[:10]} is not confirmed: the whole model does not show its step."
            )


def _level(scan: Scan, revision: str, setting: dict[str, object]) -> float | None:
    [trial] = scan.launcher.run([(revision, 0)], setting, 1)
    return scan.scale.sample(trial).level


def _counts(scan: Scan, span: Span) -> bool:
    return span.before != span.after and abs(span.change) > scan.threshold


def _between_wheels(scan: Scan, step: Culprit, span: Span, wheels: list[str]) -> HiddenStep:
    assert scan.history.borrowing
    return HiddenStep(
        previous=step.previous,
        setting=step.setting,
        wheels=wheels,
        changes_status=abs(span.change) == float("inf"),
        candidates=list(map(scan.history.describe, scan.history.borrowing.native_commits(*wheels))),
        **scan.scale.shift(span),
    )
