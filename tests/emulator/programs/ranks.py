"""One of two ranks that use NCCL through torch.distributed, eagerly and in a graph."""

import json
import os
import sys
from pathlib import Path

import torch
import torch.distributed as dist

from harness.emulator import Ledger

rank, folder = int(os.environ["RANK"]), Path(sys.argv[1])
device = torch.device("cuda", rank)
torch.cuda.set_device(device)
seen = {}


def held(category):
    return Ledger(folder / "ledger").account(os.getpid(), rank).bytes[category]


store = dist.FileStore(str(folder / "store"), 2)
dist.init_process_group("nccl", store=store, rank=rank, world_size=2, device_id=device)
x = torch.tensor([rank + 1.0] * 2, device=device)
dist.all_reduce(x)
gathered = torch.empty(4, device=device)
dist.all_gather(list(gathered.chunk(2)), x)
seen["values"] = [x.tolist(), gathered.tolist()]
seen["one_group"] = held("communicators")
group = dist.new_group([0, 1])
dist.all_reduce(x, group=group)
seen["two_groups"] = held("communicators")

graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    for _ in range(1000):
        dist.all_reduce(x)
        # An asynchronous collective runs on another stream, which joins the capture.
        dist.broadcast(x, 0, group=group, async_op=True).wait()
seen["graph"] = held("graphs")

if rank == 1:
    store.wait(["replayed"])
graph.replay()
if rank == 0:
    seen["done_before_peer"] = torch.cuda.current_stream().query()
    store.set("replayed", "")
torch.cuda.synchronize()

del graph
dist.barrier()
dist.destroy_process_group()
seen["no_groups"] = held("communicators")
print(json.dumps(seen))
