"""Splits a training step's memory into parameters, gradients, optimizer state and activations."""

from __future__ import annotations

import gc
from collections.abc import Iterable
from typing import Any

import torch

from . import stacks, tensors
from .recorder import recorder

#: A split looks at every Python object, so only the first steps get one.
STEPS = 2
_steps = 0


def step_ended() -> None:
    global _steps
    _steps += 1
    if _steps <= STEPS:
        note()


def note() -> None:
    with recorder.lock:
        if taken := recorder.live():
            for uuid, parts in split(taken).items():
                recorder.note("training", gpu=uuid, parts=parts)


def split(taken: dict[str, Any]) -> dict[str, dict[str, int]]:
    """By GPU, for those on which something is being trained."""
    objects = gc.get_objects()
    everything = tensors.instances(torch.Tensor, objects)
    optimizers = tensors.instances(torch.optim.Optimizer, objects)
    # One that wraps another may lack these.
    groups = [group for each in optimizers for group in vars(each).get("param_groups", ())]
    states = [state for each in optimizers for state in vars(each).get("state", {}).values()]
    parameters = tensors.instances(torch.nn.Parameter, everything)
    parameters += [parameter for group in groups for parameter in group["params"]]
    values = (v for state in states if isinstance(state, dict) for v in state.values())
    with torch._C.DisableTorchFunction():
        results = _at(tensor for tensor in everything if tensor.grad_fn is not None)
    # A block belongs to the first part that has it.
    parts = {
        "parameter_bytes": _at(parameters),
        "gradient_bytes": _at(tensors.gradients(parameters)),
        "optimizer_bytes": _at(tensors.instances(torch.Tensor, values)),
        "activation_bytes": results,
    }
    if not (optimizers or results or parts["gradient_bytes"]):
        return {}
    named = _at(everything)
    found = {}
    for meter in recorder.meters:
        sizes = dict.fromkeys(parts, 0)
        for start, block in stacks.blocks_of(taken, meter.index).items():
            address = (meter.index, start)
            part = next((name for name, held in parts.items() if address in held), None)
            # What autograd saved has no Python object.
            if part is None and results and address not in named:
                part = None if tensors.is_workspace(block) else "activation_bytes"
            if part:
                sizes[part] += block.size
        if sizes["parameter_bytes"]:
            found[meter.uuid] = sizes
    return found


def _at(found: Iterable[Any]) -> set[tensors.Address]:
    return {address for address, _ in tensors.addresses(found)}
