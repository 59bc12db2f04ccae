# What every profile starts from. The driver's costs were measured on one card only.
memory:
  page: 2 MiB
  pinned_limit: null
driver: {version: "580.178.04", cuda: "13.0"}
links: {peer_access: false, nvlinks: 0, multicast_page: 0}
modules: {first_kernel: 92 MiB, kernel: 64 KiB}
handles: {cublas: 10 MiB, stream: 560 KiB}
graphs:
  executable: 114000
  kernel_node: 2320
  blas_node: 3470
  copy_node: 2320
  memset_node: 0
  other_node: 0
  arguments_2kib: 1050
  arguments_4kib: 6500
nccl:
  library: 98 MiB
  first_kernel: 0
  communicator: 32 MiB
  multi_rank_communicator: 0
  connection: 9.19 MiB
  channels: 4
  peer_channels: 2
sources:
  memory.page: measured on an H200 (driver 580.178.04), as the step in which cudaMalloc grows
  memory.pinned_limit: Linux sets no limit but the host's memory
  driver: the driver of the H200 on which the driver's costs were measured
  links: estimate, for a PCIe card in a virtual machine
  modules.first_kernel: estimate, as measured on an H200 for PyTorch's first kernel
  modules.kernel: estimate; some thirty of PyTorch's kernels added 2 MiB on an H200
  handles.cublas: estimate, from an H200's 66 MiB with workspaces of 4 MiB in place of 32
  handles.stream: estimate, as measured on an H200, where 128 streams took 70 MiB
  graphs: estimate, as measured on an H200 with graphs of 1 to 100 nodes
  graphs.other_node: estimate; event and host nodes were not measured
  nccl: estimate; no figure was found for cards on PCIe
  nccl.library: estimate, as measured on an H200
  nccl.connection: NVIDIA/nccl#986
  nvml: NVML on a host, outside a container
