"""One run of the command that sends a server its load."""

from __future__ import annotations

import os
import select
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress

from vram_probe.protocol import EVENTS_VARIABLE

from .markers import ROUND_NUMBER_VARIABLE
from .server import own_group

_TAIL_BYTES = 4096
_POLL_SECONDS = 0.05


def run_load(argv: list[str], number: int, abandon: Callable[[], object]) -> tuple[int, bytes]:
    """Its exit code and the end of its output, all of which also goes to the log."""
    # Unmeasured: a client that loads PyTorch is no rank.
    env = {name: value for name, value in os.environ.items() if name != EVENTS_VARIABLE}
    env[ROUND_NUMBER_VARIABLE] = str(number)
    with subprocess.Popen(
        argv, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, preexec_fn=own_group
    ) as process:
        assert process.stdout
        pipe, tail = process.stdout.fileno(), b""
        while not abandon():
            running = process.poll() is None
            ready = select.select([pipe], [], [], _POLL_SECONDS * running)[0]
            if data := os.read(pipe, 1 << 16) if ready else b"":
                sys.stdout.buffer.write(data)
                sys.stdout.flush()
                tail = (tail + data)[-_TAIL_BYTES:]
            elif not running:
                break
            elif ready:  # It has closed its output.
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_POLL_SECONDS)
        # What it left running would send requests into the next round.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
    return process.returncode, tail
