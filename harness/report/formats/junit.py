"""A run as JUnit XML: a suite for each matrix, and a test for each case and search."""

from collections import defaultdict
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from harness.report import wording
from harness.report.lifetime import detail_facts
from harness.report.summary import Entry, Summary, answer, printable, question, search_account
from harness.report.terminal import focus
from harness.results.changes import CaseComparison
from harness.results.model import AnySearch, Run

SUFFIXES = (".xml",)
_COUNTED = {"failures": "failure", "errors": "error", "skipped": "skipped"}


def render(run: Run, **options: object) -> str:
    summary = Summary(run)
    suites: dict[str, list[Element]] = defaultdict(list)
    for entry in summary.entries:
        suites[entry.case.group or run.name].append(_case(entry))
    for search in run.searches:
        suites[search.group or run.name].append(_search(search, gated=bool(run.cases)))
    if comparison := run.comparison:
        for part in comparison.boundaries:
            suites[part.group or run.name].append(_boundary(part))
        if not comparison.cases and not comparison.boundaries:
            suites[run.name].append(_error("baseline", " ".join(comparison.reasons)))
    if not suites:
        # CI shows a file with no tests as green.
        suites[run.name].append(_error("run", summary.verdict))

    root = _element("testsuites", name=run.name)
    for name, tests in suites.items():
        suite = _element("testsuite", name=name, timestamp=run.started)
        suite.append(_properties({"hardware": summary.hardware, "harness": run.harness}))
        for test in tests:
            # Many viewers show nothing of a test but its class and name.
            test.set("classname", printable(f"{name} ({summary.hardware})"))
        suite.extend(tests)
        root.append(_with_counts(suite))
    indent(_with_counts(root))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _case(entry: Entry) -> Element:
    case = entry.case
    test = _test(case.id, case.seconds)
    marks = case.model_dump(include={"status", "expected", "emulated", "marginal", "lower_bound"})
    test.append(_properties(marks | case.metrics.model_dump(exclude_none=True)))
    if entry.problems:
        crashed = case.status in ("error", "timeout") and case.status != case.expected
        kind = case.findings[0].kind if case.findings else "regression"
        message = "; ".join(entry.problems) + " (marginal)" * case.marginal
        tag = "error" if crashed else "failure"
        test.append(_element(tag, _account(entry), message=message, type=kind))
    elif case.status == "skipped":
        test.append(_element("skipped", message=" ".join(case.notes)))
    elif case.inconclusive:
        test.append(_element("skipped", _account(entry), message=case.emulator_limit or ""))
    elif entry.compared and entry.compared.verdict == "unknown":
        test.append(_element("error", message=" ".join(entry.notes), type="inconclusive"))
    elif account := _account(entry):
        test.append(_element("system-out", account))
    return test


def _account(entry: Entry) -> str:
    """With where the memory went."""
    facts = detail_facts(entry.case, focus(entry.case)) if entry.case.ranks else ()
    lines = [entry.account(), *(f"{label:<9}{line}" for label, line in facts)]
    return "\n".join(filter(None, lines))


def _search(search: AnySearch, gated: bool) -> Element:
    """A boundary that a matrix declares is a measurement: only a baseline can fail it."""
    seconds = sum(probe.seconds or 0 for probe in search.probes if not probe.reused)
    test = _test(question(search), seconds)
    if search.inconclusive and gated:
        test.append(_element("skipped", message=answer(search)))
    elif search.inconclusive:
        test.append(_element("error", message=answer(search), type="inconclusive"))
    test.append(_element("system-out", search_account(search, detail=True)))
    return test


def _boundary(part: CaseComparison) -> Element:
    test = _test(f"Boundary of {part.id}, against the baseline", None)
    if part.verdict == "regressed":
        message = "; ".join(change.message for change in part.changes)
        test.append(_element("failure", message=message, type="regression"))
    elif part.verdict == "unknown":
        test.append(_element("skipped", message=" ".join(part.notes)))
    return test


def _error(name: str, message: str) -> Element:
    test = _test(name, None)
    test.append(_element("error", message=message, type="inconclusive"))
    return test


def _test(name: str, seconds: float | None) -> Element:
    return _element("testcase", name=name, time=f"{seconds or 0:.3f}")


def _properties(values: dict[str, object]) -> Element:
    parent = Element("properties")
    for name, value in values.items():
        SubElement(parent, "property", name=name, value=printable(wording.value("", value)))
    return parent


def _with_counts(parent: Element) -> Element:
    tests = list(parent.iter("testcase"))
    parent.set("tests", str(len(tests)))
    for attribute, tag in _COUNTED.items():
        parent.set(attribute, str(sum(test.find(tag) is not None for test in tests)))
    parent.set("time", f"{sum(float(test.attrib['time']) for test in tests):.3f}")
    return parent


def _element(tag: str, body: str = "", **attributes: str) -> Element:
    """ElementTree escapes markup, but would write the characters that XML forbids."""
    element = Element(tag, {name: printable(value) for name, value in attributes.items()})
    element.text = printable(body) or None
    return element
