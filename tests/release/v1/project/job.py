import os
import sys

import torch
import vram_probe


def mib(size):
    return torch.empty(size << 20, dtype=torch.uint8, device="cuda")


with vram_probe.phase("load"):
    weights = mib(100 + int(os.environ.get("GROWTH_MIB", "0")))
vram_probe.report(weights_bytes=weights.numel(), kv_tokens=4096)
graphs = []
with vram_probe.phase("capture"):
    for size in (8, 1):
        graphs.append(torch.cuda.CUDAGraph())
        with vram_probe.graph(size, "full"), torch.cuda.graph(graphs[-1]):
            mib(size * int(sys.argv[1]))
vram_probe.hold()
