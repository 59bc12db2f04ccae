# Under the Windows Subsystem for Linux, pinned memory runs out long before the host's does.
extends: RTX4090
name: RTX4090-WSL
memory: {pinned_limit: 2 GiB}
nvml: {hide_process_memory: true}
sources:
  memory.pinned_limit: estimate; the limit depends on the Windows host
  nvml.hide_process_memory: estimate; WSL is reported to give no figures per process
