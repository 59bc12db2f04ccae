"""Live progress: a line per finished case, and on a terminal what the others are doing."""

import threading
from types import TracebackType

from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TaskID, TextColumn, TimeElapsedColumn
from rich.text import Text

from harness.matrix import Case
from harness.report.terminal import status_of, text
from harness.results.model import CaseResult

#: In a CI log, a long silence looks like a hang.
_QUIET_SECONDS = 120.0


class LiveProgress:
    def __init__(self, console: Console, total: int | None) -> None:
        self._console = console
        self._total = total
        self._finished: list[str] = []
        self._ended = threading.Event()
        self._tasks: dict[str, TaskID] = {}
        self._progress = Progress(
            SpinnerColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.fields[activity]:<16}", style="cyan", markup=False),
            TextColumn("{task.description}", markup=False),
            console=console,
            transient=True,
            refresh_per_second=4,
            redirect_stdout=False,
            disable=not console.is_terminal,
        )

    def __enter__(self) -> "LiveProgress":
        self._progress.start()
        if self._progress.disable:
            threading.Thread(target=self._break_silences, daemon=True).start()
        return self

    def _break_silences(self) -> None:
        seen = 0
        while not self._ended.wait(_QUIET_SECONDS):
            if seen == len(self._finished) and (tasks := self._progress.tasks):
                doing = "; ".join(f"{t.description}: {t.fields['activity']}" for t in tasks)
                self._console.print(text(f"Still at {doing}", "dim"), soft_wrap=True)
            seen = len(self._finished)

    def __exit__(
        self, kind: type[BaseException] | None, error: object, trace: TracebackType | None
    ) -> None:
        self._ended.set()
        if not self._progress.disable:
            self._progress.stop()

    def update(self, case: Case, activity: str) -> None:
        if case.id not in self._tasks:
            self._tasks[case.id] = self._progress.add_task(text(case.id).plain, activity=activity)
        self._progress.update(self._tasks[case.id], activity=activity)

    def say(self, line: str) -> None:
        self._console.print(text(line, "dim"), soft_wrap=True)

    def finish(self, result: CaseResult) -> None:
        if (task := self._tasks.pop(result.id, None)) is not None:
            self._progress.remove_task(task)
        self._finished.append(result.id)
        done = len(self._finished)
        # A rerun that confirms a regression comes on top of the total.
        count = f"{done}/{self._total}" if done <= (self._total or 0) else str(done)
        status = status_of(result)
        status.align("left", 8)
        seconds = f"{result.seconds or 0:5.1f} s  "
        line = Text.assemble((f"[{count}] ", "dim"), status, (seconds, "dim"), text(result.id))
        self._console.print(line, soft_wrap=True)
