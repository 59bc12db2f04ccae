"""Stand-ins for FlashInfer."""

from __future__ import annotations

import os
import pickle
import re
import sys
from collections.abc import Callable
from typing import Any

from .kernels import EmptyKernels, Used

#: The fused all-reduce. Even prebuilt, it would wait for its peers' data.
_NEVER_LOADED = ("trtllm_comm", "trtllm_mnnvl_comm")
#: The modules whose C++ allocates tensors of its own.
_ALLOCATING = re.compile("fused_moe|moe_alltoall|gemm_cutlass|trtllm_gemm")


class _EmptyModule(EmptyKernels):
    """A planner runs on the host, and only its own kernels read the numbers that it returns."""

    #: Optional, and it would have to be made up.
    workspace_size = None

    def plan(self, *arguments: Any) -> list[int]:
        self._used()
        return [0] * 16

    def plan_with_staged_workspace_bytes(self, *arguments: Any) -> tuple[list[int], int]:
        return self.plan(), 0

    def __call__(self, *arguments: Any, **options: Any) -> None:
        """A CuTe DSL module is itself the kernel."""
        self._launch()


def kernels(jit: Any, used: Used) -> None:
    _replace_builds(jit, used, lambda name: True)


def allocating_kernels(jit: Any, used: Used) -> None:
    _replace_builds(jit, used, _ALLOCATING.search)


def _replace_builds(jit: Any, used: Used, applies: Callable[[str], object]) -> None:
    original = jit.JitSpec.build_and_load

    def build_and_load(spec: Any, *arguments: Any, **options: Any) -> Any:
        prebuilt = getattr(spec, "is_aot", False) and spec.name not in _NEVER_LOADED
        if prebuilt or not applies(spec.name):
            return original(spec, *arguments, **options)
        return _EmptyModule(used)

    jit.JitSpec.build_and_load = build_and_load


def cubin_loader(module: Any, used: Used) -> None:
    original = module.setup_cubin_loader

    def setup_cubin_loader(library: str) -> None:
        if os.path.exists(library):
            original(library)
        else:
            used()

    module.setup_cubin_loader = setup_cubin_loader


class _AnyCount(int):
    """Equal to whatever it is compared with."""

    used: Used

    def __eq__(self, other: object) -> bool:
        if int(self) != other:
            self.used()
        return True

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = int.__hash__


def query_counts(prefill: Any, used: Used) -> None:
    def set_count(wrapper: Any, count: int) -> None:
        wrapper._planned_queries = _AnyCount(count)
        wrapper._planned_queries.used = used

    count = property(lambda wrapper: wrapper._planned_queries, set_count)
    prefill.BatchPrefillWithPagedKVCacheWrapper._qo_indptr_last = count
    prefill.BatchPrefillWithRaggedKVCacheWrapper._qo_indptr_last = count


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
