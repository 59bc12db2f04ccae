name: T4
device_name: Tesla T4
memory: {total: 15360 MiB, reserved: 451 MiB, context: 102 MiB}
chip:
  major: 7
  minor: 5
  multiprocessors: 40
  threads_per_multiprocessor: 1024
  blocks_per_multiprocessor: 16
  shared_memory_per_multiprocessor: 64 KiB
  l2_cache: 4 MiB
  clock_mhz: 1590
  memory_clock_mhz: 5001
  memory_bus_bits: 256
modules: {first_kernel: 14 MiB}
handles: {stream: 170 KiB}
sources:
  memory.total: published nvidia-smi output
  memory.reserved: NVML's total less the 14.56 GiB that CUDA reports in published logs
  memory.context: 0.10 GiB in use before loading, in published logs
  chip: estimate, but for the capability and multiprocessors, which are from published deviceQuery output
  modules.first_kernel: estimate, an H200's 92 MiB scaled by resident threads
  handles.stream: an H200's 560 KiB scaled by multiprocessors, a rule fitted to vLLM 0.17.1's published KV cache for a GPTQ model
