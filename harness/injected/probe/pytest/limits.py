"""The `vram_limit` marker."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import pytest
from _pytest.runner import runtestprotocol

from ..sizes import format_size, parse_size

MARKER = "vram_limit"
HELP = f'{MARKER}(peak="2 GiB", retained="1 MiB"): fail a measured test that exceeds either'
_WORDS = {"peak": "allocated {} at its peak", "retained": "left {} behind"}


class LimitPlugin:
    def __init__(self, finish: Callable[[], dict[str, Any] | None]) -> None:
        """`finish` ends the test's measuring, and returns its figures if it has any."""
        self._finish = finish

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: Any, nextitem: Any) -> bool | None:
        """What a test left is known only after its teardown, so its reports wait until then."""
        if not item.get_closest_marker(MARKER):
            return None
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        reports = runtestprotocol(item, log=False, nextitem=nextitem)
        figures = self._finish()
        for report in reports:
            if report.when == "call" and report.passed and (breach := _judge(item, figures)):
                expected = hasattr(report, "wasxfail")
                report.outcome, report.longrepr = "skipped" if expected else "failed", breach
            item.ihook.pytest_runtest_logreport(report=report)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        return True


def _judge(item: Any, figures: dict[str, Any] | None) -> str:
    try:
        limits = _limits_of(item)
    except ValueError as error:
        return str(error)
    if not figures:
        return f"{MARKER} could not be checked, since the test could not be measured."
    return _breaches(limits, figures)


def _limits_of(item: Any) -> dict[str, int]:
    """The nearest marker's value for each. Raises ValueError with a sentence for the user."""
    limits: dict[str, int] = {}
    # A parameter's marks come after its function's.
    markers = [marker for node in item.listchain() for marker in node.own_markers]
    for marker in (each for each in reversed(markers) if each.name == MARKER):
        if marker.args or not marker.kwargs or marker.kwargs.keys() - _WORDS.keys():
            raise ValueError(f'{MARKER} takes peak and retained, as in {MARKER}(peak="2 GiB")')
        for name, value in marker.kwargs.items():
            try:
                if value is not None:
                    limits.setdefault(name, parse_size(value))
            except ValueError as error:
                raise ValueError(f"{MARKER}({name}={value!r}): {error}") from None
    return limits


def _breaches(limits: dict[str, int], figures: dict[str, Any]) -> str:
    """What the test exceeded, and the lines that it left memory from. Empty if nothing."""
    over = [name for name, limit in limits.items() if figures[name] > limit]
    lines = [
        f"The test {_WORDS[name].format(format_size(figures[name]))}, "
        f"and its {MARKER} is {format_size(limits[name])}."
        for name in over
    ]
    for file, line, _, source, size, _, caller in figures["rows"] if "retained" in over else ():
        called = f" (from {caller})" if caller else ""
        lines.append(f"  {format_size(size)} at {file}:{line}{called}: {source}")
    return "\n".join(lines)
