"""What NCCL takes. Each experiment needs a process that has not used it."""

from __future__ import annotations

import multiprocessing
import os
import shutil
import tempfile
from datetime import timedelta
from typing import Any

import torch
import torch.distributed

from .card import Card

dist: Any = torch.distributed  # Its stubs lack the stores.

#: NCCL connects an algorithm when it first picks it, and it picks by size.
_MESSAGE_BYTES = (1 << 10, 1 << 20, 32 << 20)


def _prepare(card: Card) -> list[torch.Tensor]:
    """Pay for all that is not NCCL's."""
    card.warm()
    torch.cuda.Stream()
    return [torch.zeros(size // 4, device="cuda") for size in _MESSAGE_BYTES]


def one_rank(card: Card) -> dict[str, int]:
    tensor = _prepare(card)[0]
    dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1)
    # A group makes its communicator at its first collective.
    return {
        "first": card.growth(lambda: dist.all_reduce(tensor)),
        "second": card.growth(lambda: dist.all_reduce(tensor, group=dist.new_group([0]))),
    }


def two_ranks(card: Card) -> dict[str, int]:
    folder = tempfile.mkdtemp(prefix="vram-store-")
    path = os.path.join(folder, "store")
    multiprocessing.get_context("fork").Process(target=_rank, args=(Card(1), path)).start()
    try:
        return _rank(card, path)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _rank(card: Card, path: str) -> dict[str, int]:
    rank, peer = card.index, 1 - card.index
    store = dist.FileStore(path, 2)
    store.set_timeout(timedelta(seconds=60))
    tensors = _prepare(card)
    device = torch.device("cuda", card.index)

    def meet(place: str) -> None:
        store.set(f"{place}-{rank}", "here")
        store.wait([f"{place}-{peer}"])

    def join() -> None:
        # Given a device, PyTorch makes the communicator at once.
        dist.init_process_group("nccl", store=store, rank=rank, world_size=2, device_id=device)

    def reduce(group: Any = None) -> None:
        for tensor in tensors:
            dist.all_reduce(tensor, group=group)

    def second() -> None:
        reduce(dist.new_group([0, 1]))

    def exchange() -> None:
        # Only in a batch do these use the group's own communicator on every PyTorch.
        send = dist.P2POp(dist.isend, tensors[-1], peer)
        receive = dist.P2POp(dist.irecv, torch.empty_like(tensors[-1]), peer)
        for work in dist.batch_isend_irecv([send, receive]):
            work.wait()

    meet("ready")  # Initialising CUDA takes a little of the other rank's card too.
    growths = {step.__name__: card.growth(step) for step in (join, reduce, exchange, second)}
    meet("done")
    return growths
