name: A100-80
device_name: NVIDIA A100-SXM4-80GB
checked: against one published start of vLLM 0.24.0, whose graphs it puts 12% low
error: 0.5
memory: {total: 81920 MiB, reserved: 870 MiB, context: 482 MiB}
chip:
  major: 8
  minor: 0
  multiprocessors: 108
  threads_per_multiprocessor: 2048
  blocks_per_multiprocessor: 32
  shared_memory_per_multiprocessor: 164 KiB
  l2_cache: 40 MiB
  clock_mhz: 1410
  memory_clock_mhz: 1593
  memory_bus_bits: 5120
links: {peer_access: true, nvlinks: 12}
nccl:
  first_kernel: 156 MiB
  communicator: 388 MiB
  multi_rank_communicator: 196 MiB
  connection: 12 MiB
  channels: 24
modules: {first_kernel: 76 MiB}
handles: {stream: 458 KiB}
sources:
  memory.total: published nvidia-smi output
  memory.reserved: NVML's total less the 79.15 GiB that CUDA reports in published logs
  memory.context: 0.47 GiB in use before loading, in published logs
  chip: estimate, but for the capability and multiprocessors, which are from published deviceQuery output
  links: estimate, for the SXM board
  nccl.communicator: estimate, as measured on an H200 with one rank
  nccl.channels: estimate, for NVLink
  nccl.multi_rank_communicator: estimate, from NCCL 2.27's source; 2 pages, and 3 for each of 32 channels
  nccl.connection: estimate, from NCCL 2.27's source; 9.19 MiB to receive and 4 KiB to send, each in whole pages
  nccl.first_kernel: estimate, an H100's 190 MiB scaled by resident threads
  modules.first_kernel: estimate, an H200's 92 MiB scaled by resident threads
  handles.stream: estimate, an H200's 560 KiB scaled by multiprocessors
