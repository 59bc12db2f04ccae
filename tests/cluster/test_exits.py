"""A program that has ended, in a process that does not."""

import pytest

from tests.support import by_param, harness_json, write

pytestmark = pytest.mark.slow

PROGRAMS = {
    "finalizer": "atexit.register(time.sleep, 600)",
    "failed": "atexit.register(time.sleep, 600); raise SystemExit(3)",
    "deaf": "signal.pthread_sigmask(BLOCK, range(34, 65)); atexit.register(time.sleep, 600)",
    "working": "threading.Thread(target=work).start()",
}
PRELUDE = """\
import atexit, signal, threading, time
BLOCK = signal.SIG_BLOCK
def work():
    until = time.monotonic() + 18
    while time.monotonic() < until:
        spent = time.thread_time()
        while time.thread_time() < spent + 0.05: pass
        time.sleep(0.2)
"""


def test_it_counts_with_the_code_that_it_gave_unless_it_is_still_working(tmp_path):
    for name, program in PROGRAMS.items():
        write(tmp_path / f"{name}.py", PRELUDE + program)
    write(
        tmp_path / "m.yaml",
        "workload: {kind: command, run: '{python} {name}.py'}\n"
        f"matrix: {{name: {list(PROGRAMS)}}}",
    )
    cases = by_param(
        harness_json("run", "m.yaml", "--emulate", "4xL4", cwd=tmp_path, code=1), "name"
    )
    found = {n: (c["status"], "hung at exit" in " ".join(c["notes"])) for n, c in cases.items()}
    assert found == {
        "finalizer": ("pass", True),
        "failed": ("error", True),
        "deaf": ("pass", True),
        "working": ("pass", False),
    }
