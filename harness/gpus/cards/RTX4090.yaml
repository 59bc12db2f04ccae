name: RTX4090
device_name: NVIDIA GeForce RTX 4090
memory: {total: 24564 MiB, reserved: 485 MiB, context: 452 MiB}
chip:
  major: 8
  minor: 9
  multiprocessors: 128
  threads_per_multiprocessor: 1536
  blocks_per_multiprocessor: 24
  shared_memory_per_multiprocessor: 100 KiB
  l2_cache: 72 MiB
  clock_mhz: 2520
  memory_clock_mhz: 10501
  memory_bus_bits: 384
modules: {first_kernel: 66 MiB}
handles: {stream: 543 KiB}
sources:
  memory.total: published nvidia-smi output
  memory.reserved: estimate, the same share of the total as an L4's
  memory.context: estimate, an L40S's 0.49 GiB scaled by multiprocessors
  chip: estimate, but for the capability and multiprocessors, which are from published deviceQuery output
  modules.first_kernel: estimate, an H200's 92 MiB scaled by resident threads
  handles.stream: estimate, an H200's 560 KiB scaled by multiprocessors
