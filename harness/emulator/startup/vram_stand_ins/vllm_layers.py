"""Spares vLLM the work of finding out, layer by layer, that it has compiled their like."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import torch
from torch.utils._pytree import tree_map

from . import takes_shortcuts
from .kernels import Used


def repeated(module: Any, used: Used) -> None:
    original = module.CompilerManager.compile

    def compile(manager: Any, graph: Any, inputs: Any, *arguments: Any, **options: Any) -> Any:
        sizes = options.get("compile_range")
        # At the last piece vLLM logs how long all of them took.
        is_last = options.get("graph_index", 0) == options.get("num_graphs", 1) - 1
        if sizes is None or is_last or not takes_shortcuts():
            return original(manager, graph, inputs, *arguments, **options)
        like = (_structure(graph), describe(inputs), str(sizes))
        compiled = vars(manager).setdefault("_vram_compiled", {}).setdefault(like, [])
        # Only once vLLM itself has given two such pieces the same code.
        if len(compiled) > 1 and compiled[-1] is compiled[-2]:
            used()
        else:
            compiled.append(original(manager, graph, inputs, *arguments, **options))
        return compiled[-1]

    module.CompilerManager.compile = compile


@contextmanager
def sharing_fake_tensors() -> Iterator[None]:
    """For loading a saved graph, which has a fake tensor for every node of every layer.

    Rebuilding each would take most of the time. Only a compiler needs to tell them apart.
    """
    from torch.fx._graph_pickler import _TensorPickleData

    original = _TensorPickleData.unpickle
    made: dict[object, Any] = {}

    def unpickle(data: Any, state: Any) -> Any:
        tensor = data.metadata
        numbers = (*tensor.size, *(tensor.stride or ()), tensor.storage_offset)
        layout = tuple(n.node._expr if isinstance(n, torch.SymInt) else n for n in numbers)
        like = (state, layout, tensor.dtype, tensor.device, tensor.is_parameter)
        if like not in made:
            made[like] = original(data, state)
        return made[like]

    with patch.object(_TensorPickleData, "unpickle", unpickle):
        yield


def _structure(module: Any) -> str:
    """A graph without its nodes' names, which differ from layer to layer."""
    numbers = {node: number for number, node in enumerate(module.graph.nodes)}
    rows = [
        (
            node.op,
            None if node.op == "placeholder" else node.target,
            torch.fx.node.map_arg((node.args, node.kwargs), lambda each: f"%{numbers[each]}"),
            # A constant or a submodule is known only by its name, which says too little.
            id(module) if node.op in ("get_attr", "call_module") else None,
        )
        for node in numbers
    ]
    return repr(rows)


def describe(inputs: Any) -> str:
    """All that a compiler sees of nested tensors."""

    def leaf(value: Any) -> object:
        if isinstance(value, torch.Tensor):
            return f"{tuple(value.shape)} {value.stride()} {value.dtype} {value.device}"
        tensors = getattr(value, "tensors", None)  # What a pipeline's later stage gets.
        return describe(tensors) if isinstance(tensors, dict) else value

    return repr(tree_map(leaf, inputs))
