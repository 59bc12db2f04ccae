"""A temporary folder that goes away even if its owner is killed."""

import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from harness.errors import MachineFault

_JANITOR = Path(__file__).with_name("janitor.py")


class Scratch:
    def __init__(self, parent: str | None = None) -> None:
        try:
            self.path = Path(tempfile.mkdtemp(prefix="vram-", dir=parent))
        except OSError as error:
            raise MachineFault(f"cannot create a temporary folder: {error}") from error
        read_end, self._lifeline = os.pipe()
        subprocess.run(
            [sys.executable, "-I", "-S", _JANITOR, self.path],
            stdin=read_end,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            start_new_session=True,
            check=True,
        )
        os.close(read_end)

    def guard(self, pid: int) -> None:
        """Have a process of ours killed too, if we are."""
        self._tell(str(pid))

    def close(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
        self._tell("done")
        os.close(self._lifeline)

    def _tell(self, line: str) -> None:
        with suppress(BrokenPipeError):
            os.write(self._lifeline, f"{line}\n".encode())
