"""Programs that run in the workload's interpreter, which sees this package as `vram_scripts`."""
