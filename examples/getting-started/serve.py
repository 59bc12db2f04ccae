"""A toy decoder with an engine's memory: weights, buffers, and a CUDA graph for each batch size."""

import sys

import torch
from torch import nn

HIDDEN, VOCABULARY = 2048, 65536
batch = int(sys.argv[1])

torch.set_default_device("cuda")
torch.set_default_dtype(torch.bfloat16)
torch.set_grad_enabled(False)

model = nn.Sequential(*(nn.Linear(HIDDEN, HIDDEN) for _ in range(8)))
head = nn.Linear(HIDDEN, VOCABULARY)
tokens = torch.zeros(batch, HIDDEN)
logits = torch.zeros(batch, VOCABULARY, dtype=torch.bfloat16)


def step(size):
    logits[:size] = head(model(tokens[:size]))


step(batch)
pool, graphs = torch.cuda.graph_pool_handle(), {}
for size in (64, 8, 1):
    graphs[size] = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graphs[size], pool=pool):
        step(size)
graphs[1].replay()
torch.cuda.synchronize()
