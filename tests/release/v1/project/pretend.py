"""Fails as PyTorch would, without the seconds that it takes to import."""

import sys

import engine

if engine.need * int(sys.argv[1]) * int(sys.argv[2]) > 100:
    sys.exit("torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB.")
