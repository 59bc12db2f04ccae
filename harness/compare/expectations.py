"""Holds results against what the matrix expects and allows."""

from collections.abc import Iterable

from harness.errors import ExitCode
from harness.matrix import Case
from harness.metrics import format_metric
from harness.results.model import CaseResult, Finding, Limits, Run, Tolerance


def judge(case: Case, result: CaseResult, gpu_name: str) -> CaseResult:
    """A copy of the result, with a finding for an unexpected status and each broken budget."""
    profile = result.environment.profile if result.environment else None
    expected = case.expected_status(gpu_name, profile)
    findings = []
    if result.status == expected:
        kind, failure = case.expected_kind(gpu_name, profile), result.failure
        if kind and failure and failure.kind != kind and not result.emulator_limit:
            findings.append(Finding(kind="status", message=f"expected {kind}, got {failure.kind}"))
    elif result.status != "skipped" and not result.emulator_limit:
        findings.append(Finding(kind="status", message=f"expected {expected}, got {result.status}"))
    # A failed case's figures are cut short, and an expected OOM has no headroom to give.
    if result.status == "pass":
        findings += _broken_budgets(case, result)
    verdict = {"expected": expected, "findings": findings, "tolerances": tolerances_of(case)}
    budgets = {metric: Limits(**dict(budget)) for metric, budget in case.budgets.items()}
    return result.model_copy(update=verdict | {"budgets": budgets})


def tolerances_of(case: Case) -> dict[str, Tolerance]:
    return {name: Tolerance(**dict(given)) for name, given in case.plan.tolerances.items()}


def exit_code(results: Iterable[CaseResult]) -> ExitCode:
    """A case is skipped only when the machine failed it, and then the run is worth repeating."""
    results = list(results)
    if any(result.status == "skipped" for result in results):
        return ExitCode.MACHINE_FAULT
    if any(result.findings for result in results):
        return ExitCode.FINDING
    return ExitCode.INCONCLUSIVE if any(result.inconclusive for result in results) else ExitCode.OK


def exit_code_of(run: Run) -> ExitCode:
    """Of the cases, or else of the comparison."""
    own = exit_code(run.cases)
    compared = run.comparison.exit_code if run.comparison else ExitCode.OK
    if own == ExitCode.INCONCLUSIVE:  # A regression elsewhere outranks it.
        return compared or own
    return own or compared


def _broken_budgets(case: Case, result: CaseResult) -> Iterable[Finding]:
    for metric, budget in case.budgets.items():
        values = [v for rank in result.ranks if (v := getattr(rank.metrics, metric)) is not None]
        if not values:
            problem = "was not measured, so its budget cannot be checked"
        elif budget.max is not None and max(values) > budget.max:
            problem = _beyond(metric, max(values), "above", budget.max)
        elif budget.min is not None and min(values) < budget.min:
            problem = _beyond(metric, min(values), "below", budget.min)
        else:
            continue
        yield Finding(kind="budget", metric=metric, message=f"{metric} {problem}")


def _beyond(metric: str, value: int, side: str, limit: int) -> str:
    shown = [format_metric(metric, number) for number in (value, abs(value - limit), limit)]
    return "is {}, {} {side} its budget of {}".format(*shown, side=side)
