"""Who owns which GPU: all-or-nothing leases on file locks, granted in order of arrival.

Ray cannot be the owner, since it promises no fairness and two embedded clusters would each claim
every card. The locks are `flock`s, which belong to an open file and not to a process, so a lease
handed to a process tree's subreaper outlives the supervisor. A dead holder needs no clean-up.
"""

import fcntl
import os
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from harness.errors import MachineFault

LOCK_DIR_VARIABLE = "VRAM_HARNESS_LOCK_DIR"


def machine_lock_dir() -> Path:
    """Not under TMPDIR, which CI agents set per job: all users of a machine must meet here."""
    return Path(os.environ.get(LOCK_DIR_VARIABLE) or "/tmp/vram-harness-locks")


@dataclass(frozen=True)
class Scope:
    """GPUs that someone already holds, and the folder in which they lease them on."""

    gpus: tuple[str, ...]
    #: None is the machine's own.
    folder: Path | None = None


class Lease:
    """A place in the queue for `count` of the GPUs in `among`, and then the GPUs."""

    def __init__(self, folder: Path, among: Sequence[str], count: int) -> None:
        self.folder = folder
        self.among = list(among)
        self.count = count
        self._locks: dict[str, int] = {}
        self._ticket = folder / f"{time.time_ns():020}-{uuid.uuid4().hex[:8]}.ticket"
        try:
            with suppress(FileExistsError):
                folder.mkdir(parents=True)
                folder.chmod(0o777)
            # Locked before it gets its name: an unlocked ticket is a dead waiter's.
            draft = self._ticket.with_suffix(".draft")
            draft.write_text("\n".join(among))
            draft.chmod(0o644)
            self._waiting = _try_lock(draft)
            draft.rename(self._ticket)
        except OSError as error:
            raise MachineFault(
                f"cannot keep GPU locks in {folder}: {error.strerror}. Set {LOCK_DIR_VARIABLE}."
            ) from error

    @property
    def gpus(self) -> list[str]:
        return list(self._locks)

    @property
    def descriptors(self) -> list[int]:
        """A process that inherits these holds the lease until it exits."""
        return list(self._locks.values())

    def wait(self, seconds: float) -> bool:
        """Whether the GPUs were granted within `seconds`."""
        deadline = time.monotonic() + seconds
        while not self._locks and not self._try():
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.02)
        return True

    def release(self) -> None:
        self._leave_queue()
        while self._locks:
            os.close(self._locks.popitem()[1])

    def _try(self) -> bool:
        earlier = (ticket for ticket in self.folder.glob("*.ticket") if ticket < self._ticket)
        if any(self._competes(ticket) for ticket in earlier):
            return False
        locks: dict[str, int] = {}
        for gpu in self.among:
            if len(locks) < self.count and (lock := _try_lock(self.folder / gpu)) is not None:
                locks[gpu] = lock
        if len(locks) < self.count:
            for lock in locks.values():
                os.close(lock)
            return False
        self._locks = locks
        self._leave_queue()
        return True

    def _competes(self, ticket: Path) -> bool:
        try:
            with ticket.open() as file:
                try:
                    fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                except BlockingIOError:
                    return not set(self.among).isdisjoint(file.read().split())
            ticket.unlink()
        except (FileNotFoundError, PermissionError):
            pass
        return False

    def _leave_queue(self) -> None:
        if self._waiting is not None:
            self._ticket.unlink(missing_ok=True)
            os.close(self._waiting)
            self._waiting = None


def _try_lock(path: Path) -> int | None:
    # Read-only and without O_CREAT first, so that another user's lock file works too.
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except FileNotFoundError:
        descriptor = os.open(path, os.O_RDONLY | os.O_CREAT)
        with suppress(PermissionError):
            os.fchmod(descriptor, 0o644)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor
