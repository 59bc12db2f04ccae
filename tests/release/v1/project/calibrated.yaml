# Written by `vram-harness calibrate`.
# Measured on an emulated card, not on hardware: NVIDIA L4, driver 580.178.04, PyTorch 2.14.1+cu130, 2026-12-25.
name: L4-emulated
device_name: NVIDIA L4
checked: null
memory:
  total: 23034 MiB
  reserved: 455 MiB
  context: 206 MiB
  page: 2 MiB
chip:
  major: 8
  minor: 9
  multiprocessors: 58
  threads_per_multiprocessor: 1536
  blocks_per_multiprocessor: 24
  shared_memory_per_multiprocessor: 100 KiB
  l2_cache: 48 MiB
  clock_mhz: 2040
  memory_clock_mhz: 6251
  memory_bus_bits: 192
driver:
  version: 580.178.04
  cuda: '13.0'
links:
  peer_access: false
  nvlinks: 0
  multicast_page: 0
modules:
  first_kernel: 33496178
  kernel: 58254
handles:
  cublas: 10 MiB
  stream: 572713
graphs:
  executable: 114188
  kernel_node: 2320
  blas_node: 3472
  copy_node: 2315
  memset_node: 0
  other_node: 0
  arguments_2kib: 1058
  arguments_4kib: 6498
nccl:
  library: 98 MiB
  communicator: 32 MiB
  connection: 9636413
  channels: 4
  peer_channels: 2
sources:
  memory.total: estimate, measured on an emulated card as NVML's total
  memory.reserved: estimate, measured on an emulated card as that less CUDA's
  memory.context: estimate, measured on an emulated card as the whole device's growth
  memory.page: estimate, measured on an emulated card as the cost of one byte past a whole page
  chip.major: estimate, measured on an emulated card
  chip.minor: estimate, measured on an emulated card
  chip.multiprocessors: estimate, measured on an emulated card
  chip.threads_per_multiprocessor: estimate, measured on an emulated card
  chip.blocks_per_multiprocessor: estimate, measured on an emulated card
  chip.shared_memory_per_multiprocessor: estimate, measured on an emulated card
  chip.l2_cache: estimate, measured on an emulated card
  chip.clock_mhz: estimate, measured on an emulated card
  chip.memory_clock_mhz: estimate, measured on an emulated card
  chip.memory_bus_bits: estimate, measured on an emulated card
  driver.version: estimate, measured on an emulated card
  driver.cuda: estimate, measured on an emulated card
  links.peer_access: estimate, from the shipped L4
  links.nvlinks: estimate, from the shipped L4
  links.multicast_page: estimate, from the shipped L4
  modules.first_kernel: estimate, measured on an emulated card for PyTorch's first
  modules.kernel: estimate, measured on an emulated card over 108 elementwise kernels
  handles.cublas: estimate, measured on an emulated card for the first handle
  handles.stream: estimate, measured on an emulated card over 85 streams
  graphs.executable: estimate, measured on an emulated card over 432 1-node graphs
  graphs.kernel_node: estimate, measured on an emulated card over 145 100-node graphs
  graphs.blas_node: estimate, measured on an emulated card over 108 100-node graphs
  graphs.copy_node: estimate, measured on an emulated card over 145 100-node graphs
  graphs.memset_node: estimate, measured on an emulated card over 438 100-node graphs
  graphs.other_node: estimate, measured on an emulated card over 440 100-node graphs
  graphs.arguments_2kib: estimate, measured on an emulated card over 340 10-node graphs
  graphs.arguments_4kib: estimate, measured on an emulated card over 248 10-node graphs
  nccl.library: estimate, measured on an emulated card as what the first communicator took beyond the second
  nccl.communicator: estimate, measured on an emulated card with one rank
  nccl.connection: estimate, from the shipped L4
  nccl.channels: estimate, from the shipped L4
  nccl.peer_channels: estimate, from the shipped L4
