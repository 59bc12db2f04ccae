"""Series of CUDA graphs, each of one kind of node."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch

from . import driver
from .card import Card

#: Drivers pack graphs into pages, and those above about 1 MiB pack badly. These stay below it.
_NODES, _NODES_WITH_LARGE_ARGUMENTS = 100, 10
_MOST_GRAPHS = 1000


@functools.cache
def _stream(card: Card) -> torch.cuda.Stream:
    card.warm()
    return torch.cuda.Stream()


def _tensor(card: Card, *shape: int) -> torch.Tensor:
    card.warm()
    return torch.zeros(shape, dtype=torch.float16, device="cuda")


def _series(card: Card, node: Callable[[], object], nodes: int = _NODES) -> dict[str, Any]:
    pool = torch.cuda.graph_pool_handle()

    def capture() -> torch.cuda.CUDAGraph:
        graph = torch.cuda.CUDAGraph()
        graph.capture_begin(pool=pool)
        for _ in range(nodes):
            node()
        graph.capture_end()
        graph.replay()  # A driver may put off some of its work until the first launch.
        return graph

    with torch.cuda.stream(_stream(card)):
        card.growth(capture)  # The first loads code, and is not counted.
        return {"nodes": nodes, "growths": card.series(capture, _MOST_GRAPHS)}


def _warmed(card: Card, node: Callable[[], object]) -> Callable[[], object]:
    """What a first call sets up, such as cuBLAS's workspace, cannot be done in a capture."""
    with torch.cuda.stream(_stream(card)):
        card.growth(node)
    return node


def _addition(card: Card) -> Callable[[], object]:
    return _warmed(card, functools.partial(_tensor(card, 1024).add_, 1))


def single_kernels(card: Card) -> dict[str, Any]:
    return _series(card, _addition(card), nodes=1)


def kernel_nodes(card: Card) -> dict[str, Any]:
    return _series(card, _addition(card))


def blas_nodes(card: Card) -> dict[str, Any]:
    factor, product = _tensor(card, 1024, 1024), _tensor(card, 1024, 1024)
    return _series(card, _warmed(card, lambda: torch.mm(factor, factor, out=product)))


def copy_nodes(card: Card) -> dict[str, Any]:
    source, target = _tensor(card, 2048), _tensor(card, 2048)
    return _series(card, _warmed(card, lambda: target.copy_(source)))


def memset_nodes(card: Card) -> dict[str, Any]:
    target = _tensor(card, 2048)
    return _series(card, _warmed(card, driver.memset(target, _stream(card).cuda_stream)))


def arguments(card: Card) -> dict[str, Any]:
    """The same kernel, by the size of its arguments."""
    stream = _stream(card).cuda_stream
    launches = {size: _warmed(card, driver.kernel(size, stream)) for size in (16, 2048, 4096)}
    return {
        str(size): _series(card, launch, _NODES_WITH_LARGE_ARGUMENTS)
        for size, launch in launches.items()
    }


def event_nodes(card: Card) -> dict[str, Any]:
    return _series(card, driver.event_record(_stream(card).cuda_stream))


EXPERIMENTS = (
    single_kernels,
    kernel_nodes,
    blas_nodes,
    copy_nodes,
    memset_nodes,
    arguments,
    event_nodes,
)
