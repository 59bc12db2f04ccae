name: RTX5090
device_name: NVIDIA GeForce RTX 5090
memory: {total: 32607 MiB, reserved: 453 MiB, context: 600 MiB}
chip:
  major: 12
  minor: 0
  multiprocessors: 170
  threads_per_multiprocessor: 1536
  blocks_per_multiprocessor: 24
  shared_memory_per_multiprocessor: 100 KiB
  l2_cache: 96 MiB
  clock_mhz: 2407
  memory_clock_mhz: 14001
  memory_bus_bits: 512
modules: {first_kernel: 88 MiB}
handles: {cublas: 66 MiB, stream: 721 KiB}
sources:
  memory.total: published nvidia-smi output
  memory.reserved: NVML's total less the 31.4 GiB that CUDA reports in published logs
  memory.context: estimate, an L40S's 0.49 GiB scaled by multiprocessors
  chip: estimate, but for the capability and multiprocessors, which are from published output
  modules.first_kernel: estimate, an H200's 92 MiB scaled by resident threads
  handles.cublas: estimate, as measured on an H200
  handles.stream: estimate, an H200's 560 KiB scaled by multiprocessors
