name: L40S
device_name: NVIDIA L40S
memory: {total: 46068 MiB, reserved: 613 MiB, context: 502 MiB}
chip:
  major: 8
  minor: 9
  multiprocessors: 142
  threads_per_multiprocessor: 1536
  blocks_per_multiprocessor: 24
  shared_memory_per_multiprocessor: 100 KiB
  l2_cache: 96 MiB
  clock_mhz: 2520
  memory_clock_mhz: 9001
  memory_bus_bits: 384
modules: {first_kernel: 74 MiB}
handles: {stream: 602 KiB}
sources:
  memory.total: published nvidia-smi output
  memory.reserved: NVML's total less the 44.39 GiB that CUDA reports in published logs
  memory.context: 0.49 GiB in use before loading, in published logs
  chip: estimate, but for the capability and multiprocessors, which are from published deviceQuery output
  modules.first_kernel: estimate, an H200's 92 MiB scaled by resident threads
  handles.stream: estimate, an H200's 560 KiB scaled by multiprocessors
