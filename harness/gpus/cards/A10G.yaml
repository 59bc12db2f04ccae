name: A10G
device_name: NVIDIA A10G
memory: {total: 23028 MiB, reserved: 441 MiB, context: 282 MiB}
chip:
  major: 8
  minor: 6
  multiprocessors: 80
  threads_per_multiprocessor: 1536
  blocks_per_multiprocessor: 16
  shared_memory_per_multiprocessor: 100 KiB
  l2_cache: 6 MiB
  clock_mhz: 1710
  memory_clock_mhz: 6251
  memory_bus_bits: 384
modules: {first_kernel: 42 MiB}
handles: {stream: 339 KiB}
sources:
  memory.total: published nvidia-smi output
  memory.reserved: NVML's total less the 22587 MiB that CUDA reports in published logs
  memory.context: estimate, an L40S's 0.49 GiB scaled by multiprocessors
  chip: estimate, but for the capability and multiprocessors, which are from published deviceQuery output
  modules.first_kernel: estimate, an H200's 92 MiB scaled by resident threads
  handles.stream: estimate, an H200's 560 KiB scaled by multiprocessors
