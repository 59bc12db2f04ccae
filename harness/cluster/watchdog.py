"""Cleans up after an owner that was killed.

    python -I -S watchdog.py FOLDER

Reads process ids, one a line, until `done`, and then kills those processes. If the input ends
first, the owner is dead: remove the folder too.
"""

import os
import shutil
import signal
import sys
import time
from contextlib import suppress

#: Subreapers need this long to end their trees, which may still be writing to the folder.
_PAUSE_SECONDS = 3.5


def _birth(pid: int) -> bytes | None:
    """Tells a process from a later one with the same id."""
    with suppress(OSError), open(f"/proc/{pid}/stat", "rb") as stat:
        return stat.read().rpartition(b")")[2].split()[19]
    return None


def main() -> None:
    if os.fork():
        os._exit(0)
    wards, line = {}, ""
    for line in sys.stdin:
        if line == "done\n":
            break
        wards[int(line)] = _birth(int(line))
    for pid, birth in wards.items():
        if birth and birth == _birth(pid):
            with suppress(OSError):
                os.kill(pid, signal.SIGKILL)
    if line != "done\n":
        time.sleep(_PAUSE_SECONDS)
    if line != "done\n" or wards:  # A ward may have written there until now.
        shutil.rmtree(sys.argv[1], ignore_errors=True)


if __name__ == "__main__":
    main()
