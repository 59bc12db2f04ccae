"""Stand-ins for PyTorch."""

from __future__ import annotations

import ctypes
import mmap
import os
import subprocess
import sys
from contextlib import suppress
from typing import Any

from .kernels import Used

_LARGE = 1 << 30


def nvrtc(module: Any, used: Used) -> None:
    """No use is reported: this is what PyTorch does itself on real GPUs."""
    for name in ("libnvrtc.so.*[0-9]", "libnvrtc-builtins.so.*[0-9]"):
        with suppress(OSError):
            module._preload_cuda_lib("cuda_nvrtc", name, required=False)


def pinned_copies(module: Any, used: Used) -> None:
    original = module.Tensor.pin_memory

    def pin_memory(tensor: Any, *arguments: Any, **options: Any) -> Any:
        if arguments or options or not _is_large_and_untouched(tensor) or tensor.is_pinned():
            return original(tensor, *arguments, **options)
        used()
        return sys.modules["torch"].empty_like(tensor, device="cpu", pin_memory=True)

    module.Tensor.pin_memory = pin_memory


def _is_large_and_untouched(tensor: Any) -> bool:
    torch = sys.modules["torch"]
    if type(tensor) is not torch.Tensor or torch.compiler.is_compiling() or tensor.requires_grad:
        return False
    if not tensor.is_cpu or tensor.layout != torch.strided or not tensor.is_contiguous():
        return False
    # Memory that cannot be resized is not PyTorch's own, and may be a file that is yet to be read.
    if tensor.nbytes < _LARGE or not tensor.untyped_storage().resizable() or tensor.is_shared():
        return False
    # The first huge page may hold malloc's own header.
    skipped = -tensor.data_ptr() % mmap.PAGESIZE + (2 << 20)
    start, size = tensor.data_ptr() + skipped, tensor.nbytes - skipped
    pages = ctypes.create_string_buffer(size // mmap.PAGESIZE + 1)
    failed = ctypes.CDLL(None).mincore(ctypes.c_void_p(start), ctypes.c_size_t(size), pages)
    return not failed and b"\1" not in pages.raw


def extensions(module: Any, used: Used) -> None:
    original = module._write_ninja_file_and_build_library

    def build(*arguments: Any, **options: Any) -> Any:
        nvcc = os.environ.get("VRAM_EMULATOR_NVCC", "real")
        kernels = [file for file in options.get("sources", ()) if file.endswith(".cu")]
        built = os.path.join(options.get("build_directory", ""), f"{options.get('name')}.so")
        if nvcc == "real" or not kernels or os.path.exists(built):
            return original(*arguments, **options)
        used()
        refusal = subprocess.run([nvcc, *kernels], capture_output=True, text=True).stderr
        raise RuntimeError(f"Error building extension '{options['name']}': {refusal.strip()}")

    module._write_ninja_file_and_build_library = build
