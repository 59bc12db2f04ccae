"""Stands in for the few things on vLLM's way that a preloaded library cannot reach.

Python runs this at start-up in each emulated process, where the harness is not installed. It does
nothing until one of the modules in `_PATCHES` is imported.
"""

from __future__ import annotations

import importlib.machinery
import importlib.util
import os
import sys

TYPE_CHECKING = False  # importing `typing` would slow every interpreter's start
if TYPE_CHECKING:
    from typing import Any

#: FlashInfer's fused all-reduce. Its kernels return nothing, so an empty one can stand in.
_KERNEL_MODULES = ("trtllm_comm", "trtllm_mnnvl_comm")


def _patch_cuda_python(runtime: Any) -> None:
    """cuda-python has NVIDIA's runtime linked in, which cannot start on the emulated driver."""
    import ctypes

    def set_device(device: int) -> tuple[Any]:
        return (runtime.cudaError_t(ctypes.CDLL(None).cudaSetDevice(int(device))),)

    runtime.cudaSetDevice = set_device


class _EmptyKernels:
    def __getattr__(self, name: str) -> Any:
        return lambda *arguments: sys.modules["torch"].cuda._sleep(0)


def _patch_flashinfer_compiler(jit: Any) -> None:
    """FlashInfer compiles with nvcc. If that fails, vLLM goes on without its 1.5 GiB workspace."""
    original = getattr(getattr(jit, "JitSpec", None), "build_and_load", None)
    if original is None:
        return

    def build_and_load(spec: Any, *arguments: Any, **options: Any) -> Any:
        if spec.name in _KERNEL_MODULES:
            return _EmptyKernels()
        return original(spec, *arguments, **options)

    jit.JitSpec.build_and_load = build_and_load


def _patch_flashinfer_exchange(mnnvl: Any) -> None:
    """Its ranks swap Python objects over NCCL, which moves no data here. The group's store does."""
    import pickle

    def allgather(backend: Any, data: Any) -> list[Any]:
        c10d = sys.modules["torch.distributed.distributed_c10d"]
        store = c10d._get_process_group_store(backend._group or c10d._get_default_group())
        rank = backend.Get_rank()
        turn = store.add(f"emulator/turns/{rank}", 1)
        store.set(f"emulator/{turn}/{rank}", pickle.dumps(data))
        keys = [f"emulator/{turn}/{other}" for other in range(backend.Get_size())]
        return [pickle.loads(store.get(key)) for key in keys]

    if hasattr(mnnvl, "TorchDistBackend"):
        mnnvl.TorchDistBackend.allgather = allgather
        mnnvl.TorchDistBackend.bcast = lambda backend, data, root: allgather(backend, data)[root]


def _store(tensor: Any, values: Any) -> None:
    """By a copy from the host, which really happens here, and takes no device memory."""
    if tensor.is_cuda and tensor.is_contiguous():
        host = sys.modules["torch"].as_tensor(values, dtype=tensor.dtype, device="cpu")
        tensor.copy_(host.expand(tensor.shape).contiguous(), non_blocking=True)


def _patch_vllm_sampler(sampler: Any) -> None:
    """Its token ids are whatever the memory last held, and a tokenizer fails on some of those."""
    original = sampler.Sampler.forward

    def forward(*arguments: Any, **options: Any) -> Any:
        output = original(*arguments, **options)
        _store(output.sampled_token_ids, 0)
        return output

    sampler.Sampler.forward = forward


def _patch_vllm_runner(module: Any) -> None:
    """The second model runner also counts each request's new tokens in a kernel, so none ends."""
    original = getattr(getattr(module, "GPUModelRunner", None), "sample", None)
    if original is None:
        return

    def sample(runner: Any, hidden_states: Any, batch: Any, *others: Any, **options: Any) -> Any:
        result = original(runner, hidden_states, batch, *others, **options)
        try:
            states, rows = runner.req_states, batch.idx_mapping_np
            reached = states.num_computed_prefill_tokens[rows] + batch.num_scheduled_tokens
            # One token for each request that is past its prompt. No draft is ever accepted.
            _store(result[1], reached >= states.prefill_len.np[rows])
            _store(result[0].sampled_token_ids, 0)
        except AttributeError:  # A release that keeps these elsewhere still starts.
            pass
        return result

    module.GPUModelRunner.sample = sample


_PATCHES = {
    "vllm.v1.sample.sampler": _patch_vllm_sampler,
    "vllm.v1.worker.gpu.model_runner": _patch_vllm_runner,
    "cuda.bindings.runtime": _patch_cuda_python,
    "flashinfer.jit.core": _patch_flashinfer_compiler,
    "flashinfer.comm.mnnvl": _patch_flashinfer_exchange,
}


class _Finder:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in _PATCHES:
            return None
        spec: Any = importlib.machinery.PathFinder.find_spec(name, path, target)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_patch(module: Any) -> None:
                execute(module)
                _PATCHES[name](module)

            spec.loader.exec_module = execute_and_patch
        return spec


def _run_next_hook() -> None:
    here = os.path.dirname(__file__)
    later = sys.path[sys.path.index(here) + 1 :] if here in sys.path else []
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", later)
    if spec and spec.loader:
        sys.modules["sitecustomize"] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, _Finder())
    _run_next_hook()
