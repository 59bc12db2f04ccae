"""A short job, in which a launcher's cost shows: a layer, a collective and 16 graphs per rank."""

import os

import torch
import torch.distributed as dist

torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group("nccl")
layer = torch.nn.Linear(4096, 4096, device="cuda").requires_grad_(False)
graphs = []
for size in range(128, 0, -8):
    batch = torch.zeros(size, 4096, device="cuda")
    dist.all_reduce(layer(batch))
    graphs.append(torch.cuda.CUDAGraph())
    with torch.cuda.graph(graphs[-1], pool=graphs[0].pool() if graphs[1:] else None):
        layer(batch)
dist.destroy_process_group()
