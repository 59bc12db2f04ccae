"""Ends the invocation: stops the host, and says what ran on which GPUs."""

import io
import shutil
from contextlib import suppress

import pytest

from harness.errors import MachineFault
from harness.pytest_plugin import MEETING
from harness.pytest_plugin.client import ask
from harness.pytest_plugin.messages import Stop
from harness.report import wording
from harness.report.terminal import case_table, console
from harness.results.model import Run


def finish(session: pytest.Session) -> None:
    run = None
    with suppress(MachineFault):
        run = ask(session.config, Stop())
    shutil.rmtree(session.config.stash[MEETING][0], ignore_errors=True)
    if run:
        session.config.pluginmanager.register(_Summary(run))


class _Summary:
    def __init__(self, run: Run) -> None:
        self._run = run

    def pytest_terminal_summary(self, terminalreporter: "pytest.TerminalReporter") -> None:
        run = self._run
        terminalreporter.section(f"vram-harness on {wording.hardware(run)}")
        if run.cases and terminalreporter.verbosity >= 0:
            text = io.StringIO()
            console(text).print(case_table(run.cases))
            terminalreporter.write(text.getvalue())
        terminalreporter.line(f"Results: {run.run_dir}")
