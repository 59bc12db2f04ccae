name: B200
device_name: NVIDIA B200
memory: {total: 183359 MiB, reserved: 729 MiB, context: 586 MiB}
chip:
  major: 10
  minor: 0
  multiprocessors: 148
  threads_per_multiprocessor: 2048
  blocks_per_multiprocessor: 32
  shared_memory_per_multiprocessor: 228 KiB
  l2_cache: 126 MiB
  clock_mhz: 1965
  memory_clock_mhz: 3996
  memory_bus_bits: 7680
modules: {first_kernel: 104 MiB}
handles: {cublas: 66 MiB, stream: 628 KiB}
links: {peer_access: true, nvlinks: 18, multicast_page: 512 MiB}
nccl:
  first_kernel: 214 MiB
  communicator: 388 MiB
  multi_rank_communicator: 196 MiB
  connection: 12 MiB
  channels: 24
sources:
  memory.total: published nvidia-smi output
  memory.reserved: NVML's total less the 178.35 GiB that CUDA reports in published logs
  memory.context: estimate, an H100's 0.51 GiB scaled by multiprocessors
  chip: estimate, but for the capability and multiprocessors, which are from published output
  modules.first_kernel: estimate, an H200's 92 MiB scaled by resident threads
  handles.cublas: estimate, as measured on an H200
  links: estimate, for a board behind an NVSwitch
  nccl.communicator: estimate, as measured on an H200 with one rank
  nccl.channels: estimate, for NVLink
  nccl.multi_rank_communicator: estimate, from NCCL 2.27's source; 2 pages, and 3 for each of 32 channels
  nccl.connection: estimate, from NCCL 2.27's source; 9.19 MiB to receive and 4 KiB to send, each in whole pages
  nccl.first_kernel: estimate, an H100's 190 MiB scaled by resident threads
  handles.stream: estimate, an H200's 560 KiB scaled by multiprocessors
