# Graphs cost about half as much under this driver as on the hosts behind the H100 profile.
extends: H100
name: H100-driver580
checked: its constants for one GPU were measured on an H100, driver 580.178.04, PyTorch 2.11
memory: {reserved: 480 MiB, context: 539456 KiB}
modules: {first_kernel: 96449574, kernel: 19418}
handles: {cublas: 66 MiB, stream: 572119}
graphs:
  executable: 112838
  kernel_node: 2441
  blas_node: 3513
  copy_node: 2421
  memset_node: 19
  other_node: 16
  arguments_2kib: 2039
  arguments_4kib: 7047
nccl: {library: 106 MiB, communicator: 388 MiB, multi_rank_communicator: 196 MiB}
nvml: {unbooked: 10 MiB}
sources:
  memory.reserved: measured by `calibrate`
  memory.context: measured by `calibrate`
  modules: measured by `calibrate`
  handles: measured by `calibrate`
  graphs: measured by `calibrate`
  nccl.library: measured by `calibrate`, with one rank
  nccl.communicator: measured by `calibrate`, with one rank
  nccl.multi_rank_communicator: from NCCL 2.27's source; 2 pages, and 3 for each of 32 channels
  nvml.unbooked: the context, in whole pages, less the 518 MiB that NVML books to the process
