"""A read-only view of who holds what on an emulated box. native/box/ledger.c writes it."""

import fcntl
import os
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

#: `handles` are streams and cuBLAS handles; `allocations` include PyTorch's reserved memory.
Category = Literal["allocations", "context", "modules", "handles", "graphs", "communicators"]

_CATEGORIES: tuple[Category, ...] = get_args(Category)
_HEADER = struct.Struct("q")
_ACCOUNT = struct.Struct(f"iiqqq{2 * len(_CATEGORIES)}q")
_FLOCK = struct.Struct("hhqqi4x")
_CAPACITY = 4096
_HOST = -1

LEDGER_BYTES = _HEADER.size + _CAPACITY * _ACCOUNT.size


@dataclass(frozen=True)
class Account:
    """What one process holds on one GPU, or held when it ended."""

    pid: int
    #: The index in the box, whatever CUDA_VISIBLE_DEVICES says. None for pinned host memory.
    gpu: int | None
    alive: bool
    total_bytes: int
    peak_total_bytes: int
    bytes: Mapping[Category, int]
    peak_bytes: Mapping[Category, int]


class Ledger:
    """Each call reads the present state."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def accounts(self) -> list[Account]:
        """Those of dead processes too, oldest first, until thousands of later ones need room."""
        with self._path.open("rb") as file:
            (opened,) = _HEADER.unpack(file.read(_HEADER.size))
            rows = _ACCOUNT.iter_unpack(file.read(min(opened, _CAPACITY) * _ACCOUNT.size))
            return [
                Account(
                    pid=pid,
                    gpu=None if gpu == _HOST else gpu,
                    alive=not closed and _is_locked(file.fileno(), index),
                    total_bytes=total,
                    peak_total_bytes=peak,
                    bytes=dict(zip(_CATEGORIES, sizes[: len(_CATEGORIES)], strict=True)),
                    peak_bytes=dict(zip(_CATEGORIES, sizes[len(_CATEGORIES) :], strict=True)),
                )
                for index, (pid, gpu, closed, total, peak, *sizes) in enumerate(rows)
            ]

    def account(self, pid: int, gpu: int | None) -> Account:
        """A process's latest account on one GPU."""
        for account in reversed(self.accounts()):
            if (account.pid, account.gpu) == (pid, gpu):
                return account
        raise KeyError((pid, gpu))

    def used_bytes(self, gpu: int | None) -> int:
        """What living processes hold, without the driver's reserve."""
        return sum(each.total_bytes for each in self.accounts() if each.alive and each.gpu == gpu)


def _is_locked(descriptor: int, offset: int) -> bool:
    question = _FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, offset, 1, 0)
    answer = fcntl.fcntl(descriptor, fcntl.F_OFD_GETLK, question)
    return bool(_FLOCK.unpack(answer)[0] != fcntl.F_UNLCK)
