"""Gives each test its peak and what it left behind, with its fixtures' memory kept apart."""

from __future__ import annotations

import time
from collections.abc import Callable, Generator, Iterator
from typing import Any
from unittest import TestCase

import pytest

from .. import stacks
from ..recorder import guarded, recorder
from ..wrapping import around
from . import limits
from .owners import Owner, Owners
from .peaks import Peak

NAME = "vram-probe"
_HOLDER_LIMIT = 5
_Hook = Generator[None, Any, None]


class MeasuringPlugin:
    """Its hooks are of the old style, since the workload's pytest may be old."""

    def __init__(self) -> None:
        self._owners = Owners()
        #: Whose allocations these are, innermost last.
        self._current: list[Owner | None] = [None]
        self._fixtures: dict[object, tuple[Owner, int]] = {}
        self._torn_down: list[tuple[Owner, int, str]] = []
        #: The finished tests and fixtures that still hold something.
        self._holders: set[Owner] = set()
        #: How many blocks each of those kept when the present test's call ended.
        self._before_teardown: dict[Owner, int] = {}
        self._ran_out = False
        self._begin_test("")

    def pytest_configure(self, config: pytest.Config) -> None:
        recorder.runs_tests = True
        if not any(line.startswith(limits.MARKER) for line in config.getini("markers")):
            config.addinivalue_line("markers", limits.HELP)
        config.pluginmanager.register(limits.LimitPlugin(self._finish))

    def pytest_unconfigure(self) -> None:
        self._note_fixtures()
        recorder.runs_tests = False

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> _Hook:
        self._begin_test(item.nodeid)
        yield
        self._end_test()

    def _finish(self) -> dict[str, Any] | None:
        self._end_test()
        return self._figures if recorder.history or not recorder.meters else None

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> _Hook:
        owner = Owner(fixturedef.argname)
        self._switch([*self._current, owner])
        yield
        self._switch(self._current[:-1])
        self._fixtures[fixturedef] = (owner, owner.size)

    def pytest_fixture_post_finalizer(self, fixturedef: Any) -> None:
        if found := self._fixtures.pop(fixturedef, None):
            guarded(self._owners.settle)(found[0])
            self._torn_down.append((*found, fixturedef.scope))

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> _Hook:
        # unittest sets a test up inside the call.
        case = getattr(item, "instance", None)
        sets_up = isinstance(case, TestCase) and around(case, "_callSetUp", self._set_up)
        self._switch([*self._current, self._test])
        yield
        self._switch(self._current[:-1])
        if sets_up:
            del vars(case)["_callSetUp"]
        self._before_teardown = {owner: len(owner.kept) for owner in self._holders}

    def _set_up(self, call: Callable[[], None]) -> None:
        self._switch([*self._current, owner := Owner("setUp")])
        try:
            call()
        finally:
            self._switch(self._current[:-1])
            self._torn_down.append((owner, owner.size, "function"))

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: Any) -> _Hook:
        report = (yield).get_result()
        error = call.excinfo and call.excinfo.value
        self._test.failed |= bool(error)
        if report.failed and "out of memory" in str(error):
            # The suite goes on, but the first is why it fails.
            if not self._ran_out:
                recorder.error(error, fatal=True)
            self._ran_out = True
            recorder.note("test_oom", nodeid=item.nodeid)

    def _begin_test(self, nodeid: str) -> None:
        self._test = Owner(nodeid)
        self._started = time.time()
        self._peak = Peak()
        self._before_teardown = {}
        self._figures: dict[str, Any] = {}

    @guarded
    def _switch(self, current: list[Owner | None]) -> None:
        leaving, self._current = self._current[-1], current
        if leaving is self._test:
            self._peak.pause(self._test.size)
        self._owners.settle(leaving)
        if current[-1] is self._test:
            self._peak.resume()

    @guarded
    def _end_test(self) -> None:
        if self._figures:
            return
        if recorder.meters and not recorder.history:
            recorder.complain("Tests are measured only under PyTorch's own allocator.")
            return
        self._owners.settle(None)
        workspaces = self._owners.sort_out([self._test])
        self._amend_earlier_tests()
        self._note_fixtures()
        self._holders.add(self._test)
        holders = [owner for owner in self._owners.holders() if owner in self._holders]
        self._holders = set(holders)
        self._figures = {"peak": self._peak.highest(workspaces), **self._test.left_behind()}
        recorder.note(
            "test",
            nodeid=self._test.name,
            started=self._started,
            holders=[each for owner in holders[:_HOLDER_LIMIT] for each in _describe(owner)],
            **self._figures,
        )

    def _amend_earlier_tests(self) -> None:
        """What goes when a wider fixture goes was that fixture's, whichever test filled it."""
        if any(scope != "function" for _, _, scope in self._torn_down):
            for owner, count in self._before_teardown.items():
                if len(owner.kept) < count:
                    recorder.note("test_amended", nodeid=owner.name, **owner.left_behind())

    @guarded
    def _note_fixtures(self) -> None:
        """pytest lets go of a fixture's value only when the test is over."""
        ended, self._torn_down = self._torn_down, []
        self._owners.settle(None)
        self._owners.sort_out([owner for owner, _, _ in ended])
        for owner, held, scope in ended:
            if held or owner.blocks:
                self._holders.add(owner)
                recorder.note(
                    "fixture", name=owner.name, scope=scope, held=held, **owner.left_behind()
                )
                owner.name = f"The fixture {owner.name}"


def _describe(owner: Owner) -> Iterator[dict[str, object]]:
    """Its share of each GPU."""
    for meter in recorder.meters:
        if own := [block for at, block in owner.blocks.items() if at[0] == meter.index]:
            yield {
                "name": owner.name,
                "gpu": meter.uuid,
                "bytes": sum(block.size for block in own),
                "state": "kept" if owner.kept else "failed" if owner.failed else "garbage",
                "rows": stacks.rows_of(own, recorder.root, limit=1),
            }
