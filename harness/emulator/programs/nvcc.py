"""Stands in for nvcc: `nvcc.py CUDA_VERSION ARGUMENTS...`."""

import sys
from itertools import pairwise
from pathlib import Path

from vram_stand_ins import report_use

#: What native/cuda/module.c takes for a compiled file with one empty kernel.
_EMPTY_CUBIN = "empty kernel\n"
#: Only the emulator's own caches may get one. A real GPU would fail on it.
_COMPARTMENTS = {"emulated", "emulated-caches"}


def main(version: str, *arguments: str) -> int:
    if {"--version", "-V"} & set(arguments):
        print("nvcc: the stand-in of vram-harness's emulator")
        print(f"Cuda compilation tools, release {version}, V{version}.0")
        return 0
    sources = [Path(word) for word in arguments if word.endswith(".cu")]
    if cubin := _deep_gemm_output(arguments, sources):
        cubin.write_text(_EMPTY_CUBIN)
        return 0
    report_use("nvcc")
    print(
        f"nvcc: the emulator does not build {sources[0].name if sources else 'CUDA code'}, since "
        "no kernel runs on it. This is a limit of the emulator, and no fault of the workload. "
        "Install a prebuilt wheel, or set VRAM_EMULATOR_NVCC=real to build with your own toolkit.",
        file=sys.stderr,
    )
    return 1


def _deep_gemm_output(arguments: tuple[str, ...], sources: list[Path]) -> Path | None:
    """DeepGEMM compiles bare kernels, and allocates in code that is already built."""
    outputs = [path for flag, path in pairwise(arguments) if flag in ("-o", "--output-file")]
    if not ({"-cubin", "--cubin"} & set(arguments) and outputs and sources):
        return None
    output = Path(outputs[0]).absolute()
    if _COMPARTMENTS.isdisjoint(output.parts) or not sources[0].is_file():
        return None
    return output if b"deep_gemm" in sources[0].read_bytes() else None


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
