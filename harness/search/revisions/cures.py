"""What to do about an end of a bisect that does not run."""

import re

from harness.results.model import CaseResult

_MISSING = re.compile(r"No module named '([\w.]+)'|cannot import name '(_\w+)' from .*?'([\w.]+)'")
_MISMATCH = re.compile(
    r"undefined symbol|_OpNamespace|cannot open shared object|is installed with version"
)


def likely_cure(result: CaseResult) -> str:
    """One sentence, or none."""
    message = result.failure.message if result.failure else ""
    borrowed = result.environment and result.environment.borrowed
    missing = _MISSING.search(message)
    if result.emulator_limit:
        return result.emulator_limit
    if result.status == "timeout":
        return "If it was only slow, raise the matrix's `timeout`."
    if borrowed and (missing or _MISMATCH.search(message)):
        return "No neighbouring release suits it. Try --borrow PACKAGE==VERSION, or --build."
    if missing:
        module = missing[1] or f"{missing[3]}.{missing[2]}"
        package = module.partition(".")[0]
        if module == package and not module.startswith("_"):
            return f"Add {package} to the workload's `requires`, or pass a --python that has it."
        lender = "PACKAGE" if module == package else package
        return (
            f"{module} is probably compiled or generated, so git lacks it. Take it from a released "
            f"wheel with --borrow {lender}, or compile each commit with --build."
        )
    return "If it needs a fix in order to run, add that with --apply."
