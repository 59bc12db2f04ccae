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
graphs: {kernel_node: 11000, copy_node: 11000, blas_node: 15900}
links: {peer_access: true, nvlinks: 18, multicast_page: 512 MiB}
nccl:
  first_kernel: 190 MiB
  communicator: 388 MiB
  multi_rank_communicator: 196 MiB
  connection: 12 MiB
  channels: 24
handles: {cublas: 66 MiB}
sources:
  memory.total: published nvidia-smi output
  memory.reserved: NVML's total less the 79.19 GiB that CUDA reports in published logs
  memory.context: 0.51 GiB in use before loading, in published logs
  chip: estimate, but for the capability and multiprocessors, which are from published deviceQuery output
  links: estimate, for the SXM board behind an NVSwitch
  nccl.communicator: estimate, as measured on an H200 with one rank
  nccl.channels: estimate, for NVLink
  nccl.multi_rank_communicator: from NCCL 2.27's source; 2 pages, and 3 for each of 32 channels
  nccl.connection: from NCCL 2.27's source; 9.19 MiB to receive and 4 KiB to send, each in whole pages
  nccl.first_kernel: fitted to what vLLM 0.19.0 had in use before loading Llama-3.1-8B at pp=2
  handles.cublas: estimate, as measured on an H200, which has the same chip
  graphs.kernel_node: fitted to vLLM 0.19.0's published total for Llama-3.1-8B, on an unnamed driver
  graphs.copy_node: estimate, equal to kernel_node, as measured under driver 580
  graphs.blas_node: estimate, 1.44 times kernel_node, as measured under driver 580
