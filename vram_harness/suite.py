"""`pytest --vram-tests`: runs the same pytest again under `vram-harness record`.

The probe and the emulated driver must be in place before Python starts, and a conftest may already
use the GPU, so the first pytest stops before it loads any.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import vram_harness

#: It keeps the first one's search path, which differs between `pytest` and `python -m pytest`.
_PYTEST = """
import sys
_, status, sys.path[0], *arguments = sys.argv
sys.argv[:] = ["pytest", *arguments]
import pytest
code = int(pytest.main(arguments))
with open(status, "w") as file:
    file.write(str(code))
sys.exit(code)
"""


def is_measured() -> bool:
    """Whether this process runs under the probe."""
    return "vram_probe.patches" in sys.modules


def measure(arguments: list[str], expanded: list[str]) -> int:
    """Returns pytest's own exit code. `expanded` has the arguments with those from `addopts`."""
    parser = argparse.ArgumentParser("pytest", add_help=False, allow_abbrev=False)
    parser.add_argument("--vram-emulate", "--emulate", dest="emulate")
    parser.add_argument("--vram-out", dest="out")
    parser.add_argument("--vram-real", "--real", dest="real", action="store_true")
    parser.add_argument("--vram-stacks", dest="stacks", action="store_true")
    options = vars(parser.parse_known_args(expanded)[0])
    flags = [f"--{k}" if v is True else f"--{k}={v}" for k, v in options.items() if v]
    # Its output comes through a pipe.
    terminal = {"PY_COLORS": "1", "COLUMNS": str(os.get_terminal_size().columns)} if _tty() else {}

    with tempfile.TemporaryDirectory() as folder:
        status = Path(folder, "status")
        again = [sys.executable, "-c", _PYTEST, str(status), sys.path[0], *arguments]
        record = [*vram_harness.python("vram_harness.main()"), "record", *flags, "--", *again]
        with subprocess.Popen(record, env=terminal | dict(os.environ)) as process:
            # Ctrl-C reaches it too, and it still has its report to print.
            previous = signal.signal(signal.SIGINT, signal.SIG_IGN)
            code = process.wait()
            signal.signal(signal.SIGINT, previous)
        return int(status.read_text()) if status.exists() and code in (0, 1) else code


def _tty() -> bool:
    return sys.stdout.isatty() and "NO_COLOR" not in os.environ
