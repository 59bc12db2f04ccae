"""Sets aside pinned host memory to swap a KV cache into, a block for each of 16 layers."""

import sys

import torch

cache = torch.zeros(1 << 30, dtype=torch.uint8, device="cuda")
layer_bytes = (int(sys.argv[1]) << 30) // 16
swap = [torch.empty(layer_bytes, dtype=torch.uint8, pin_memory=True) for _ in range(16)]
