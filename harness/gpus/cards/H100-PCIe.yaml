name: H100-PCIe
device_name: NVIDIA H100 PCIe
memory: {total: 81559 MiB, reserved: 550 MiB, context: 450 MiB}
chip:
  major: 9
  minor: 0
  multiprocessors: 114
  threads_per_multiprocessor: 2048
  blocks_per_multiprocessor: 32
  shared_memory_per_multiprocessor: 228 KiB
  l2_cache: 50 MiB
  clock_mhz: 1755
  memory_clock_mhz: 1593
  memory_bus_bits: 5120
modules: {first_kernel: 80 MiB}
handles: {cublas: 66 MiB, stream: 484 KiB}
sources:
  memory.total: published nvidia-smi output
  memory.reserved: NVML's total less the 79.11 GiB that CUDA reports in published logs
  memory.context: estimate, an H100's 0.51 GiB scaled by multiprocessors
  chip: estimate, but for the capability and multiprocessors, which are from published output
  modules.first_kernel: estimate, an H200's 92 MiB scaled by resident threads
  handles.cublas: estimate, as measured on an H200
  links: estimate, for a PCIe card in a virtual machine, with no NVLink bridge
  handles.stream: estimate, an H200's 560 KiB scaled by multiprocessors
