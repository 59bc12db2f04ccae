"""Captures 2,000 graphs, each in a pool of its own."""

import os
import time

import torch

x = torch.zeros(8, device="cuda")
started = time.perf_counter()
kept = []
for _ in range(2000):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        kept.append((graph, x + 1))
print("measured", time.perf_counter() - started, os.getpid())
