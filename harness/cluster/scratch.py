"""A temporary folder that goes away even if its owner is killed."""

import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from harness.errors import MachineFault

_WATCHDOG = Path(__file__).with_name("watchdog.py")
_LEAST_ROOM = 1 << 20


class Scratch:
    def __init__(self, parent: str | None = None) -> None:
        try:
            self.path = Path(tempfile.mkdtemp(prefix="vram-", dir=parent))
        except OSError as error:
            raise MachineFault(f"cannot create a temporary folder: {error}") from error
        read_end, self._lifeline = os.pipe()
        subprocess.run(
            [sys.executable, "-I", "-S", _WATCHDOG, self.path],
            stdin=read_end,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            start_new_session=True,
            check=True,
        )
        os.close(read_end)

    def guard(self, pid: int) -> None:
        """Have a process of ours killed when the folder goes, however it does."""
        self._tell(str(pid))

    def check_room(self) -> None:
        """Logs and events pass through here, so on a full disk a result would lack some."""
        disk = os.statvfs(self.path)
        free = disk.f_bavail if os.geteuid() else disk.f_bfree
        # Some file systems report no sizes at all.
        if disk.f_blocks and free * disk.f_frsize < _LEAST_ROOM:
            raise MachineFault(
                f"the disk that holds {self.path.parent} is full. Make room, or set TMPDIR."
            )

    def close(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
        self._tell("done")
        os.close(self._lifeline)

    def _tell(self, line: str) -> None:
        with suppress(BrokenPipeError):
            os.write(self._lifeline, f"{line}\n".encode())
