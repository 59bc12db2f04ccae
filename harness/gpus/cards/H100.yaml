name: H100
device_name: NVIDIA H100 80GB HBM3
checked: against published figures of vLLM 0.15 to 0.19 on one, two and four GPUs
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
graphs: {executable: 0, kernel_node: 11400, copy_node: 11400, blas_node: 30500}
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
  graphs.executable: fitted; published logs show about the same cost for a size's 33 to 49 pieces as for its one full graph
  graphs.kernel_node: fitted to vLLM 0.19.0's published totals for Llama-3.1-8B and Qwen3-30B-A3B, on an unnamed driver
  graphs.copy_node: fitted together with kernel_node
  graphs.blas_node: fitted together with kernel_node
