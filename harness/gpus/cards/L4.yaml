name: L4
device_name: NVIDIA L4
checked: against published starts of SGLang 0.5.22, and one of vLLM 0.11.0 that it misses
error: 0.5
memory: {total: 23034 MiB, reserved: 455 MiB, context: 206 MiB}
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
modules: {first_kernel: 30 MiB}
handles: {stream: 246 KiB}
sources:
  memory.total: published nvidia-smi output
  memory.reserved: NVML's total less the 22.05 GiB that CUDA reports in published logs
  memory.context: estimate, an L40S's 0.49 GiB scaled by multiprocessors
  chip: estimate, but for the capability and multiprocessors, which are from published deviceQuery output
  modules.first_kernel: estimate, an H200's 92 MiB scaled by resident threads
  handles.stream: estimate, an H200's 560 KiB scaled by multiprocessors
