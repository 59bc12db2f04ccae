"""A plain PyTorch script to try `vram-harness record` on: a forward pass, then 64 CUDA graphs."""

import torch
from torch import nn

blocks = [
    nn.Sequential(nn.Linear(2048, 8192), nn.SiLU(), nn.Linear(8192, 2048), nn.LayerNorm(2048))
    for _ in range(12)
]
model = nn.Sequential(*(layer for block in blocks for layer in block)).to("cuda", torch.bfloat16)

with torch.no_grad():
    tokens = torch.randn(8192, 2048, device="cuda", dtype=torch.bfloat16)
    model(tokens).float().softmax(-1).sort()

    pool, graphs = torch.cuda.graph_pool_handle(), []
    for size in range(512, 0, -8):
        graphs.append(torch.cuda.CUDAGraph())
        with torch.cuda.graph(graphs[-1], pool=pool):
            model(tokens[:size])
    graphs[0].replay()
torch.cuda.synchronize()
