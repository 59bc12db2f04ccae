"""A temporary folder that goes away even if its owner is killed."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from harness.errors import MachineFault

# End of input without a line means that the owner died. The pause lets its processes die too.
_JANITOR = 'exec 3<&0; (read -r line <&3 || { sleep 4; rm -rf -- "$1"; }) &'


class Scratch:
    def __init__(self, parent: str | None = None) -> None:
        try:
            self.path = Path(tempfile.mkdtemp(prefix="vram-", dir=parent))
        except OSError as error:
            raise MachineFault(f"cannot create a temporary folder: {error}") from error
        read_end, self._lifeline = os.pipe()
        subprocess.run(
            ["/bin/sh", "-c", _JANITOR, "vram-janitor", self.path],
            stdin=read_end,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            start_new_session=True,
            check=True,
        )
        os.close(read_end)

    def close(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
        with open(self._lifeline, "wb", buffering=0) as lifeline:
            try:
                lifeline.write(b"done\n")
            except BrokenPipeError:
                return
