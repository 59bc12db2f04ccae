"""Ctrl-C and SIGTERM: the first starts the clean-up, and a repeat must not break it off."""

import os
import signal
import threading
import time
from contextlib import suppress
from types import FrameType

from harness.errors import ExitCode

#: A clean-up takes a few seconds. After this long, another signal ends the process at once.
_CLEAN_UP_SECONDS = 10.0
#: Python runs no handler during a call into C, and Ray's start has calls that block for 30 s.
_HANDLER_SECONDS = 2.0
_SHOW_CURSOR = b"\x1b[?25h"


def handle_interrupts() -> None:
    """Have the first of either signal raise KeyboardInterrupt. CI cancels a job with SIGTERM."""
    first: float | None = None
    arrivals, wake_up = os.pipe()

    def interrupt(number: int, frame: FrameType | None) -> None:
        nonlocal first
        if first is None:
            first = time.monotonic()
            raise KeyboardInterrupt
        if time.monotonic() - first > _CLEAN_UP_SECONDS:
            _exit_now()
        _tell_terminal(b"\nStill stopping.\n")

    def exit_if_unhandled() -> None:
        while os.read(arrivals, 1)[0] not in (signal.SIGINT, signal.SIGTERM):
            pass
        time.sleep(_HANDLER_SECONDS)
        if first is None:
            _exit_now()

    os.set_blocking(wake_up, False)
    signal.set_wakeup_fd(wake_up, warn_on_full_buffer=False)
    threading.Thread(target=exit_if_unhandled, daemon=True).start()
    signal.signal(signal.SIGTERM, interrupt)
    # A shell's background job ignores Ctrl-C, and should go on doing so.
    if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:
        signal.signal(signal.SIGINT, interrupt)


def _exit_now() -> None:
    """As after SIGKILL, finished cases are on disk, and subreapers and watchdogs clean up."""
    _tell_terminal(_SHOW_CURSOR)
    os._exit(ExitCode.INTERRUPTED)


def _tell_terminal(data: bytes) -> None:
    with suppress(OSError):
        if os.isatty(2):
            os.write(2, data)
