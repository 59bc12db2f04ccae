"""Really computes PyTorch's operations on small integer tensors, where sizes come from them.

Device memory is host memory here, so the CPU can work on it in place.
"""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

from .kernels import Used

#: Each element that is computed is host memory that is touched.
_MOST_ELEMENTS = 1 << 18
#: The size of their result depends on values, so the device cannot go first.
_SIZED_BY_VALUES = (
    *("_unique", "_unique2", "unique_consecutive", "unique_dim", "bincount", "repeat_interleave"),
    *("nonzero", "nonzero_numpy", "argwhere", "masked_select", "index", "equal"),
)


def on_host(tensor: Any) -> Any:
    """A CPU tensor over the same memory."""
    if not isinstance(tensor, torch.Tensor) or not tensor.is_cuda:
        return tensor
    if not tensor.numel():
        return torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu")
    span = 1 + sum((tensor.size(axis) - 1) * tensor.stride(axis) for axis in range(tensor.dim()))
    memory = (ctypes.c_char * (span * tensor.element_size())).from_address(tensor.data_ptr())
    return torch.frombuffer(memory, dtype=tensor.dtype).as_strided(tensor.shape, tensor.stride())


def compute_indices(owner: Any, name: str, used: Used) -> None:
    """Has index arithmetic computed during each call of this function or method."""
    original = getattr(owner, name)
    if getattr(original, "computes_indices", False):
        return

    @functools.wraps(original)
    def computing(*arguments: Any, **options: Any) -> Any:
        with _IndexArithmetic(used):
            return original(*arguments, **options)

    computing.computes_indices = True  # type: ignore[attr-defined]
    setattr(owner, name, computing)


class _IndexArithmetic(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self, used: Used) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._used = used

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, op.__name__.partition(".")[0]
        inputs = _tensors((args, kwargs))
        if op.namespace != "aten" or "empty" in name or not all(map(_is_index, inputs)):
            return op(*args, **kwargs)
        on_cpu = functools.partial(_on_cpu, op, args, kwargs)
        device = next((tensor.device for tensor in inputs if tensor.is_cuda), None)
        if device and name in _SIZED_BY_VALUES:
            with suppress(RuntimeError, IndexError):  # Its input came from a kernel.
                result = tree_map(functools.partial(_to_device, device), on_cpu())
                self._used()
                return result
        # The device goes first, so that it allocates and launches what it always does.
        result = op(*args, **kwargs)
        outputs = _tensors(result)
        if outputs and all(map(_is_index, outputs)) and (device or outputs[0].is_cuda):
            views = not op._schema.is_mutable and _storages(outputs) <= _storages(inputs)
            if not views:
                self._fill(outputs, on_cpu)
        return result

    def _fill(self, outputs: list[Any], on_cpu: Callable[[], Any]) -> None:
        with suppress(RuntimeError, IndexError):
            for output, values in zip(outputs, _tensors(on_cpu())):  # noqa: B905 (Python 3.9)
                on_host(output).copy_(values)
            self._used()


def _on_cpu(op: Any, args: Any, kwargs: Any) -> Any:
    def moved(value: Any) -> Any:
        return torch.device("cpu") if isinstance(value, torch.device) else on_host(value)

    return op(*tree_map(moved, args), **tree_map(moved, kwargs))


def _to_device(device: Any, value: Any) -> Any:
    if not isinstance(value, torch.Tensor):
        return value
    tensor = torch.empty_like(value, device=device)
    on_host(tensor).copy_(value)
    return tensor


def _tensors(tree: Any) -> list[Any]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def _storages(tensors: list[Any]) -> set[int]:
    return {tensor.untyped_storage().data_ptr() for tensor in tensors}


def _is_index(tensor: Any) -> bool:
    integer = tensor.dtype in (torch.int64, torch.int32, torch.bool)
    return integer and type(tensor) is torch.Tensor and tensor.numel() <= _MOST_ELEMENTS
