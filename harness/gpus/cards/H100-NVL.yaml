name: H100-NVL
device_name: NVIDIA H100 NVL
memory: {total: 95830 MiB, reserved: 496 MiB, context: 522 MiB}
chip:
  major: 9
  minor: 0
  multiprocessors: 132
  threads_per_multiprocessor: 2048
  blocks_per_multiprocessor: 32
  shared_memory_per_multiprocessor: 228 KiB
  l2_cache: 60 MiB
  clock_mhz: 1785
  memory_clock_mhz: 2619
  memory_bus_bits: 6016
modules: {first_kernel: 92 MiB}
handles: {cublas: 66 MiB}
sources:
  memory.total: published nvidia-smi output
  memory.reserved: NVML's total less the 93.10 GiB that CUDA reports in published logs
  memory.context: estimate, an H100's 0.51 GiB scaled by multiprocessors
  chip: estimate, but for the capability and multiprocessors, which are from published output
  modules.first_kernel: estimate, an H200's 92 MiB scaled by resident threads
  handles.cublas: estimate, as measured on an H200
  links: estimate, for a PCIe card in a virtual machine, with no NVLink bridge
