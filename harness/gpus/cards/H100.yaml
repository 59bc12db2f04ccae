name: H100
device_name: NVIDIA H100 80GB HBM3
checked: >-
  against vLLM 0.19.0's published figures for Llama-3.1-8B on one GPU, with nothing fitted:
  the KV cache is within 0.01 GiB, and graphs are 32% low. On two GPUs, memory outside
  PyTorch is within 0.1 GiB
memory: {total: 81559 MiB, reserved: 468 MiB, context: 522 MiB}
chip:
  major: 9
  minor: 0
  multiprocessors: 132
  threads_per_multiprocessor: 2048
  blocks_per_multiprocessor: 32
  shared_memory_per_multiprocessor: 228 KiB
  l2_cache: 50 MiB
  clock_mhz: 1980
  memory_clock_mhz: 2619
  memory_bus_bits: 5120
links: {peer_access: true, nvlinks: 18, multicast_page: 512 MiB}
nccl: {communicator: 388 MiB, channels: 24}
handles: {cublas: 66 MiB}
sources:
  memory.total: published nvidia-smi output
  memory.reserved: NVML's total less the 79.19 GiB that CUDA reports in published logs
  memory.context: 0.51 GiB in use before loading, in published logs
  chip: estimate, but for the capability and multiprocessors, which are from published deviceQuery output
  links: estimate, for the SXM board behind an NVSwitch
  nccl.communicator: estimate, as measured on an H200 with one rank
  nccl.channels: estimate, for NVLink
  handles.cublas: estimate, as measured on an H200, which has the same chip
