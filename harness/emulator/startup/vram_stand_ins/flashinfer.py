"""Stand-ins for FlashInfer."""

from __future__ import annotations

import pickle
import sys
from typing import Any

from .kernels import EmptyKernels, Used

#: The fused all-reduce. Its kernels return nothing, so an empty one can stand in.
_KERNEL_MODULES = ("trtllm_comm", "trtllm_mnnvl_comm")


def kernels(jit: Any, used: Used) -> None:
    original = jit.JitSpec.build_and_load

    def build_and_load(spec: Any, *arguments: Any, **options: Any) -> Any:
        if spec.name in _KERNEL_MODULES:
            return EmptyKernels(used)
        return original(spec, *arguments, **options)

    jit.JitSpec.build_and_load = build_and_load


def exchange(mnnvl: Any, used: Used) -> None:
    def allgather(backend: Any, data: Any) -> list[Any]:
        used()
        c10d = sys.modules["torch.distributed.distributed_c10d"]
        store = c10d._get_process_group_store(backend._group or c10d._get_default_group())
        rank = backend.Get_rank()
        turn = store.add(f"emulator/turns/{rank}", 1)
        store.set(f"emulator/{turn}/{rank}", pickle.dumps(data))
        keys = [f"emulator/{turn}/{other}" for other in range(backend.Get_size())]
        return [pickle.loads(store.get(key)) for key in keys]

    mnnvl.TorchDistBackend.allgather = allgather
    mnnvl.TorchDistBackend.bcast = lambda backend, data, root: allgather(backend, data)[root]
