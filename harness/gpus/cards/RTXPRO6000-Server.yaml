name: RTXPRO6000-Server
device_name: NVIDIA RTX PRO 6000 Blackwell Server Edition
memory: {total: 97887 MiB, reserved: 638 MiB, context: 664 MiB}
chip:
  major: 12
  minor: 0
  multiprocessors: 188
  threads_per_multiprocessor: 1536
  blocks_per_multiprocessor: 24
  shared_memory_per_multiprocessor: 100 KiB
  l2_cache: 128 MiB
  clock_mhz: 2430
  memory_clock_mhz: 12481
  memory_bus_bits: 512
modules: {first_kernel: 98 MiB}
handles: {cublas: 66 MiB, stream: 798 KiB}
sources:
  memory.total: published nvidia-smi output
  memory.reserved: NVML's total less the 94.97 GiB that CUDA reports in published logs
  memory.context: estimate, an L40S's 0.49 GiB scaled by multiprocessors
  chip: estimate, but for the capability and multiprocessors, which are from published output
  modules.first_kernel: estimate, an H200's 92 MiB scaled by resident threads
  handles.cublas: estimate, as measured on an H200
  handles.stream: estimate, an H200's 560 KiB scaled by multiprocessors
