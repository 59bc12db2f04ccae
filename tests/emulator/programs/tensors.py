"""Uses stock PyTorch in the ways that engines do, and prints what it saw."""

import json
import os
import sys
from pathlib import Path

import pynvml
import torch
import torch.nn.functional as F
import triton
import triton.language as tl

from harness.emulator import Ledger

ledger = Ledger(Path(sys.argv[1], "ledger"))
seen = {}


def held(category):
    return ledger.account(os.getpid(), 1).bytes[category]


def error_of(action):
    try:
        action()
    except RuntimeError as error:
        return f"{type(error).__name__}: {error}"
    return None


def graph_cost(action, launches=2000):
    action()
    before = held("graphs")
    graphs.append(torch.cuda.CUDAGraph())
    with torch.cuda.graph(graphs[-1]):
        for _ in range(launches):
            action()
    graphs[-1].replay()
    return (held("graphs") - before) / launches


@triton.jit
def fill(pointer):
    tl.store(pointer + tl.arange(0, 16), 1.0)


properties = torch.cuda.get_device_properties(0)
torch.cuda.memory_stats()
torch.cuda.current_device()
seen["device"] = [properties.name, properties.total_memory, f"GPU-{properties.uuid}"]
seen["contexts_after_queries"] = [torch._C._cuda_hasPrimaryContext(0), len(ledger.accounts())]

x = torch.randn(256, 256, device="cuda", dtype=torch.bfloat16)
heads = x.view(1, 4, 256, 64)
results = [
    x @ x,
    F.linear(x, x, x[0]),
    x.flatten().sort().values,
    x.cumsum(0),
    F.scaled_dot_product_attention(heads, heads, heads, is_causal=True),
]
seen["shapes"] = [list(result.shape) for result in results]
seen["round_trip"] = torch.tensor([3, 1, 2]).cuda().clone().tolist()
seen["pinned"] = [torch.empty(1 << 20, pin_memory=True).is_pinned(), torch.empty(1).is_pinned()]
seen["pinned_in_ledger"] = ledger.used_bytes(None)
seen["pinned_oom"] = error_of(lambda: torch.empty(1 << 30, pin_memory=True))
error_of(lambda: x + x)  # PyTorch leaves that failure as CUDA's last error

large = torch.empty(40 << 30, dtype=torch.uint8, device="cuda")
large[: 10 << 30].copy_(large[-10 << 30 :])
seen["resident"] = int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")
seen["oom"] = error_of(lambda: torch.empty_like(large))
seen["reserved"] = [[torch.cuda.memory_reserved(), held("allocations")]]
large = None
torch.cuda.empty_cache()
seen["reserved"].append([torch.cuda.memory_reserved(), held("allocations")])

graphs, y, small = [], x.clone(), torch.zeros(16, device="cuda")
seen["node_costs"] = {
    "kernel": graph_cost(lambda: x.add_(1)),
    "triton": graph_cost(lambda: fill[(1,)](small)),
    "matmul": graph_cost(lambda: torch.mm(x, x, out=y)),
    "copy": graph_cost(lambda: y.copy_(x)),
    # These kernels take their whole list of tensors as one argument of several KiB.
    "large_arguments": graph_cost(lambda: torch._foreach_add_([x, y], 1)),
}

pynvml.nvmlInit()
handle = pynvml.nvmlDeviceGetHandleByUUID(seen["device"][2])
seen["free"] = [torch.cuda.mem_get_info()[0], pynvml.nvmlDeviceGetMemoryInfo(handle).free]


def read_during_capture():
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        x.sum().item()


weights = torch.ones(8, 8, device="cuda", requires_grad=True)
(weights @ weights).sum().backward()
seen["gradient"] = list(weights.grad.shape)
seen["item_during_capture"] = error_of(read_during_capture)
print(json.dumps(seen))
