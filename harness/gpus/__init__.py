"""Which GPUs there are, according to NVML, and profiles of the cards that can be emulated."""
