# Before CUDA 12.4 the driver spent far more on each launch that a graph captures.
extends: L4
name: L4-cuda12.2
memory: {reserved: 543 MiB}
driver: {version: "535.104.05", cuda: "12.2"}
graphs: {executable: 0, kernel_node: 64 KiB, blas_node: 64 KiB}
sources:
  memory.reserved: NVML's total less the 22491 MiB that a CUDA 12.2 driver reports in published logs
  driver: estimate, a release of the CUDA 12.2 series
  graphs.executable: estimate, taken to be part of the cost of each launch
  graphs.kernel_node: 64 KB per captured launch, from PyTorch's page on CUDAGraph Trees
  graphs.blas_node: 64 KB per captured launch, from PyTorch's page on CUDAGraph Trees
