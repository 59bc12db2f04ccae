"""Runs what needs a stand-in, and prints what it saw."""

import json
import os
import resource
from pathlib import Path

import torch
import triton
import triton.language as tl
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

seen = {}


def stand_ins():
    report = Path(os.environ["VRAM_EMULATOR_REPORT"] + ".stand-ins")
    return sorted(report.read_text().split()) if report.exists() else []


def peak_of(function, *arguments):
    """The result, and how far the call took allocated memory above where it was."""
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    return function(*arguments), torch.cuda.max_memory_allocated() - before


def train(module, *shape):
    module = module.cuda()
    output = module(torch.empty(shape, device="cuda", requires_grad=True))
    output = output[0] if isinstance(output, tuple) else output
    output.sum().backward()
    assert all(each.grad.shape == each.shape for each in module.parameters())
    return [type(output.grad_fn).__name__, *output.shape]


nn.Linear(8, 8).cuda()(torch.empty(8, device="cuda"))
torch.backends.cudnn.version()
seen["before"] = stand_ins()

images = torch.empty(8, 64, 128, 128, device="cuda")
convolution = nn.Conv2d(64, 64, 3, padding=1).cuda()
with torch.no_grad():
    seen["with_cudnn"] = peak_of(convolution, images)[1]
    with torch.backends.cudnn.flags(enabled=True, benchmark=True):
        seen["benchmarked"] = peak_of(convolution, images[:4])[1]
    with torch.backends.cudnn.flags(enabled=False):
        seen["without_cudnn"] = peak_of(convolution, images)[1]
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        convolution(images)
    last = convolution(images.to(memory_format=torch.channels_last))
    seen["channels_last"] = last.is_contiguous(memory_format=torch.channels_last)

seen["trained"] = {
    "1d": train(nn.Conv1d(4, 8, 3), 2, 4, 16),
    "2d": train(nn.Conv2d(4, 8, 3, groups=2, dilation=2), 2, 4, 16, 16),
    "3d": train(nn.Conv3d(4, 8, 2, stride=2), 2, 4, 4, 16, 16),
    "transposed": train(nn.ConvTranspose2d(4, 8, 2, stride=2), 2, 4, 16, 16),
    "batch_norm": train(nn.BatchNorm2d(4), 2, 4, 16, 16),
    "rnn": train(nn.RNN(4, 8, bias=False), 5, 2, 4),
    "gru": train(nn.GRU(4, 8, 2, dropout=0.1), 5, 2, 4),
    "lstm": train(nn.LSTM(4, 8, 2, bidirectional=True, proj_size=3), 5, 2, 4),
}
lstm = nn.LSTM(4, 8, 2, bidirectional=True, proj_size=3).cuda()
seen["flat_weights"] = [
    list({each.untyped_storage().nbytes() for each in lstm.parameters()}),
    sum(each.nbytes for each in lstm.parameters()),
]
with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
    query = torch.empty(1, 4, 256, 64, device="cuda", dtype=torch.half, requires_grad=True)
    attended = scaled_dot_product_attention(query, query, query, is_causal=True)
    attended.sum().backward()
    seen["attention"] = type(attended.grad_fn).__name__

TiB, GiB = 1 << 40, 1 << 30
host = torch.empty(TiB, dtype=torch.uint8)
host[:4] = torch.tensor([1, 2, 3, 4])
seen["host_values"] = host[:4].cuda().tolist()
on_device = host[: 60 * GiB].cuda()
host[: 60 * GiB].copy_(on_device)
on_device.cpu()
pinned = torch.empty(60 * GiB, dtype=torch.uint8, pin_memory=True)
on_device.copy_(pinned, non_blocking=True)
seen["pinned_later"] = torch.empty(2 * GiB, dtype=torch.uint8).pin_memory().is_pinned()
seen["pinned_values"] = host[:4].pin_memory().tolist()
del host
seen["resident"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10
try:
    torch.empty(4 * TiB, dtype=torch.uint8)
except RuntimeError as error:
    seen["beyond_any_server"] = str(error)

tried = set()
sizes = [1 << power for power in range(4, 12)]


@triton.autotune(
    [triton.Config({"size": size}, pre_hook=lambda _, n=size: tried.add(n)) for size in sizes],
    key=["length"],
)
@triton.jit
def fill(pointer, length, size: tl.constexpr):
    tl.static_assert(size > 16)
    tl.store(pointer + tl.arange(0, size), 1.0)


seen["tuning_peaks"] = [peak_of(fill[(1,)], images, length)[1] for length in (32, 32, 64)]
seen["tuned"] = [sorted(tried), fill.best_config.kwargs["size"]]

seen["after"] = stand_ins()
print(json.dumps(seen))
