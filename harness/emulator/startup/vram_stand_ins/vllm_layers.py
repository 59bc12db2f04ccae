"""Spares vLLM the work of finding out, layer by layer, that it has compiled their like."""

from __future__ import annotations

from typing import Any

import torch
from torch._subclasses import FakeTensor
from torch.utils._pytree import tree_map, tree_map_only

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


def share_fake_tensors(compiled: Any) -> None:
    """Before saving a graph, which has a fake tensor for every node of every layer.

    Saving and loading each would take most of the time. Only a compiler needs to tell them apart.
    """
    alike: dict[object, Any] = {}

    def first_alike(tensor: Any) -> Any:
        numbers = (*tensor.shape, *tensor.stride(), tensor.storage_offset())
        layout = tuple(n.node._expr if isinstance(n, torch.SymInt) else n for n in numbers)
        is_parameter = isinstance(tensor, torch.nn.Parameter)
        return alike.setdefault((layout, tensor.dtype, tensor.device, is_parameter), tensor)

    for module in compiled.modules():
        for node in module.graph.nodes if isinstance(module, torch.fx.GraphModule) else ():
            if (value := node.meta.get("example_value")) is not None:
                node.meta["example_value"] = tree_map_only(FakeTensor, first_alike, value)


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
