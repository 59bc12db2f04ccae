"""Fails or reads values in many ways, each in its own child, and prints their ids by name."""

import atexit
import contextlib
import ctypes
import json
import os
import subprocess
import sys
import tempfile
import types

import torch

GiB = 1 << 30
KINDS = ("limit_", "true_", "sized_", "sound_")


def ones(*shape):
    return torch.ones(shape, device="cuda")


def stale(number):
    """A sum that comes out as whatever its memory held before."""
    addends = ones(4).long()
    torch.tensor(number).cuda()
    return addends.sum()


def limit_nonzero():
    rows = ones(8).nonzero()
    picked = ones(8, 4)[rows[:, 0]]
    picked.view(8, 4)


def limit_mask():
    values = ones(8)
    values[values > 0].view(2, 4)


def limit_unique():
    experts = torch.unique(ones(8).long())
    print(experts[0])


def count(tensor):
    total = tensor.sum().item()
    return int(total)


def share(whole, parts):
    return whole // parts


def limit_returned_and_passed_on():
    tokens = count(ones(8))
    share(64, tokens)


def limit_assertion():
    assert torch.equal(torch.tensor([2.0]), (ones(1) * 2).cpu())


def limit_check():
    if not ones(8).all():
        raise ValueError("some are 0")


class Router:
    def plan(self):
        self.counts = ones(2).long().tolist()

    def split(self):
        ones(2).split(self.counts)


def limit_attribute():
    router = Router()
    router.plan()
    router.split()


def limit_oom_of_a_stale_size():
    tokens = stale(1_000_000_007).item()
    ones(tokens, 64)


def limit_extension():
    from torch.utils.cpp_extension import load_inline  # It initialises CUDA.

    with tempfile.TemporaryDirectory() as folder:
        load_inline("scale", "", "__global__ void scale() {}", build_directory=folder)


def limit_bare_nvcc():
    subprocess.run(["nvcc", "-c", "scale.cu"], check=True)


def limit_unknown_call():
    torch.fft.rfft(ones(64))


def true_oom_after_reads():
    tokens = stale(1_000_000_007).item()
    print(tokens, ones(8).nonzero())
    ones(25 * GiB)


def true_oom_whatever_the_value():
    extra = int(ones(8).sum())
    ones(25 * GiB + extra)


def true_oom_of_a_size_that_was_copied():
    tokens = torch.tensor(1_000_000_007).cuda().item()
    ones(tokens, 64)


def true_oom_after_an_unknown_call():
    ctypes.CDLL(None).cudaMalloc3DArray()
    ones(25 * GiB)


def true_error_after_a_read():
    loss = ones(8).sum().item()
    print(loss)
    ones(8).view(3, 3)


def true_error_that_quotes_a_value():
    loss = ones(8).sum().item()
    raise ValueError(f"no such schedule, at a loss of {loss}")


def true_error_after_the_name_is_reused():
    size = count(ones(8))
    size = 3
    ones(8).view(size, size)


class Checked(torch.nn.Module):
    def forward(self, values):
        if values.isnan().any():
            print("not a number")
        return values


def true_error_in_a_later_layer():
    torch.nn.Sequential(Checked(), torch.nn.Linear(3, 3)).cuda()(ones(8))


def true_typo():
    rows = ones(8).nonzero()
    rows.veiw(-1)


def true_error_after_a_library_failed_to_start():
    with contextlib.suppress(RuntimeError):
        torch.fft.rfft(ones(64))
    ones(8).view(3, 3)


def true_error_after_a_refused_build():
    subprocess.run(["nvcc", "-c", "scale.cu"])
    ones(8).view(3, 3)


def sized_by_a_mask():
    values = ones(8)
    return values[values > 0]


def sized_by_unique():
    torch.unique(ones(8))


def sized_by_an_item():
    longest = count(ones(8))
    torch.zeros(4, longest + 1, device="cuda")


def sized_in_place():
    torch.empty(int(ones(8).sum()), device="cuda")


def sound_despite_reads():
    losses, step = ones(8), 3
    loss = losses[step].item()
    print(losses, f"{losses[step]:.2f}", torch.where(losses > 0, losses, 0).tolist())
    if losses[step] > 0:
        losses = losses[:step]
    torch.full((4,), loss, device=losses.device)


def sound_with_a_size_that_was_copied():
    torch.zeros(torch.tensor(8).cuda().item(), device="cuda")


children = {}
for name, function in list(globals().items()):
    if isinstance(function, types.FunctionType) and name.startswith(KINDS):
        if not (pid := os.fork()):
            os.environ["VRAM_EMULATOR_REPORT"] += name
            atexit.register(os._exit, 1)  # Unloading PyTorch is slow.
            function()
            sys.exit()
        os.waitpid(pid, 0)
        children[name] = pid
print(json.dumps(children))
