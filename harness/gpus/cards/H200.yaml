name: H200
device_name: NVIDIA H200
checked: its constants for one GPU were measured on an H200, driver 580.178.04, PyTorch 2.11
memory: {total: 143771 MiB, reserved: 644939776, context: 526 MiB}
chip:
  major: 9
  minor: 0
  multiprocessors: 132
  threads_per_multiprocessor: 2048
  blocks_per_multiprocessor: 32
  shared_memory_per_multiprocessor: 228 KiB
  l2_cache: 60 MiB
  clock_mhz: 1980
  memory_clock_mhz: 3201
  memory_bus_bits: 6016
links: {peer_access: true, nvlinks: 18, multicast_page: 512 MiB}
handles: {cublas: 66 MiB}
nccl:
  first_kernel: 190 MiB
  communicator: 388 MiB
  multi_rank_communicator: 196 MiB
  connection: 12 MiB
  channels: 24
nvml: {unbooked: 8 MiB}
sources:
  nvml.unbooked: the context less the 518 MiB that NVML books to the process
  memory.total: measured
  memory.reserved: measured
  memory.context: measured as 526.8 MiB of the device, of which NVML books 518 to the process
  chip: measured
  links: estimate, for the SXM board behind an NVSwitch
  modules.first_kernel: measured for PyTorch's first kernel
  handles.cublas: measured for the first handle
  handles.stream: measured; 128 streams took 70 MiB
  graphs: measured with graphs of 1 to 100 nodes
  nccl.library: measured as what the first communicator took beyond the second
  nccl.communicator: measured with one rank
  nccl.channels: estimate, for NVLink
  nccl.multi_rank_communicator: estimate, from NCCL 2.27's source; 2 pages, and 3 for each of 32 channels
  nccl.connection: estimate, from NCCL 2.27's source; 9.19 MiB to receive and 4 KiB to send, each in whole pages
  nccl.first_kernel: estimate, an H100's 190 MiB scaled by resident threads
