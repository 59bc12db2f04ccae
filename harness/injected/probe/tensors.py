"""Finds the Python objects behind blocks of GPU memory, without running the garbage collector.

A collection would free memory that the unmeasured program keeps, and so could hide an OOM.
"""

from __future__ import annotations

import gc
import os
import re
import sys
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import repeat
from operator import sub
from typing import Any, NamedTuple

import torch

from .collector import without_collector
from .stacks import Block

#: A block's device and address.
Address = tuple[int, int]
#: What PyTorch gives cuBLAS before and since Hopper, and cuBLASLt.
_WORKSPACES = {(8 << 20) + (128 << 10), 32 << 20, 1 << 20}
_SEARCH_STEP = 50_000
#: Beyond these, to climb from the tensors to their holders is slower than to walk the whole heap.
_CLIMB_WIDTH, _CLIMB_DEPTH = 64, 16


class Unheld(NamedTuple):
    """The blocks that the program itself is not keeping."""

    garbage: set[Address]
    #: A library's, made once for each thread and stream.
    workspaces: set[Address]


def instances(kind: type, objects: Iterable[object]) -> list[Any]:
    """`isinstance` would ask proxies and lazy modules for their class, and wake them."""
    return [each for each in objects if issubclass(type(each), kind)]


def addresses(tensors: Iterable[Any]) -> Iterator[tuple[Address, Any]]:
    """Each tensor that lies on a GPU, after the block that it is a view of."""
    with torch._C.DisableTorchFunction():
        for tensor in tensors:
            # Sparse and fake tensors have no one block.
            with suppress(RuntimeError):
                local = vars(tensor).get("_local_tensor", tensor)
                if local.is_cuda and type(local).__name__ != "FakeTensor":
                    start = local.data_ptr() - local.storage_offset() * local.element_size()
                    yield (local.get_device(), start), tensor


def gradients(tensors: Iterable[Any]) -> list[Any]:
    """They often have no Python object until they are asked for."""
    with torch._C.DisableTorchFunction():
        return [t.grad for t in tensors if t.is_leaf and t.grad is not None]


def is_workspace(block: Block) -> bool:
    """For a block that no tensor refers to."""
    pairs = re.findall(r":(\d+):(\d+)", os.environ.get("CUBLAS_WORKSPACE_CONFIG", ""))
    for_blas = sum(int(size) * int(count) for size, count in pairs) << 10
    for_lt = int(os.environ.get("CUBLASLT_WORKSPACE_SIZE") or 0) << 10
    return block.size in _WORKSPACES or block.size in (for_blas, for_lt)


def unheld(blocks: Mapping[Address, Block], ignored: Collection[object] = ()) -> Unheld:
    """Sort out these blocks. What only the `ignored` objects lead to counts as garbage."""
    with without_collector():
        if not ignored:
            # Most garbage is young, and the young are few.
            young = _Graph(gc.get_objects(0) + gc.get_objects(1), blocks)
            if young.tensors.keys() == blocks.keys() and not young.reachable(()):
                return Unheld(set(blocks), set())
            del young
        graph = _Graph(gc.get_objects(), blocks)
        graph.narrow()
        kept = graph.reachable(ignored)
    bare = blocks.keys() - graph.tensors.keys()
    garbage = graph.tensors.keys() - kept
    # What autograd saved has no Python object, and lives as long as the results that need it.
    if graph.results & garbage and not graph.results & kept:
        return Unheld(garbage | bare, set())
    saved = bool(graph.results & kept)
    spare = {address for address in bare if address[1] > 0 and is_workspace(blocks[address])}
    return Unheld(garbage, set() if saved else spare)


class _Graph:
    """Some of the collector's objects. It holds no other reference to one, which would count."""

    def __init__(self, objects: list[object], wanted: Collection[Address]) -> None:
        self._objects = objects
        #: The ids of the tensors that keep each of the wanted blocks.
        self.tensors: dict[Address, set[int]] = {}
        #: The blocks of tensors that have an autograd graph behind them.
        self.results: set[Address] = set()
        for tensor in instances(torch.Tensor, objects):
            for address, _ in addresses([tensor, *gradients([tensor])]):
                if address in wanted:
                    self.tensors.setdefault(address, set()).add(id(tensor))
                    if tensor.grad_fn is not None:
                        self.results.add(address)

    def narrow(self) -> None:
        """Keep only what leads to the tensors, if that is little."""
        ids = set().union(*self.tensors.values())
        if len(ids) > _CLIMB_WIDTH:
            return
        found = [each for each in self._objects if id(each) in ids]
        ids |= {id(found), id(self._objects)}
        done = 0
        for _ in range(_CLIMB_DEPTH):
            if done == len(found):
                self._objects = found
                return
            if len(found) - done > _CLIMB_WIDTH:
                return
            done, new = len(found), gc.get_referrers(*found[done:])
            found += [each for each in new if id(each) not in ids and not _is_lasting(each)]
            ids.update(map(id, new))
            del new

    def reachable(self, ignored: Collection[object]) -> set[Address]:
        """As the collector reasons: what has a reference from outside, and all that it leads to."""
        objects = self._objects
        if not self.tensors:
            return set()
        objects.append([])  # Only this list refers to it, so it shows what counting adds.
        counts = list(map(sys.getrefcount, objects))
        inside: Counter[int] = Counter()
        for start in range(0, len(objects), _SEARCH_STEP):
            inside.update(map(id, gc.get_referents(*objects[start : start + _SEARCH_STEP])))
        outside = map(sub, counts, map(inside.get, map(id, objects), repeat(0)))
        unseen = dict(zip(map(id, objects), objects))  # noqa: B905
        frontier = [id(each) for each, n in zip(objects, outside) if n > counts[-1]]  # noqa: B905
        closed = set(map(id, ignored))
        while found := [unseen.pop(n) for n in set(frontier) - closed if n in unseen]:
            frontier = list(map(id, gc.get_referents(*found)))
        return {address for address, ids in self.tensors.items() if ids - unseen.keys()}


def _is_lasting(holder: object) -> bool:
    """An imported module's variables."""
    name = holder.get("__name__") if type(holder) is dict else None
    return type(name) is str and getattr(sys.modules.get(name), "__dict__", None) is holder
