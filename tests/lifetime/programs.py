"""Programs that leak or only seem to. Each runs in a fork, so that PyTorch is imported once."""

import asyncio
import collections
import ctypes
import gc
import itertools
import json
import os
import random
import sys

import torch
import vram_probe

MiB = 1 << 20
PROGRAMS = {}
kept = []


def mib(size):
    return torch.empty(int(size * MiB), dtype=torch.uint8, device="cuda")


def program(function):
    PROGRAMS[function.__name__] = function


def rounds(count=40):
    for number in range(count):
        with vram_probe.round():
            yield number


class Cycle:
    def __init__(self, held):
        self.me, self.held = self, held


@program
def under_a_peak():
    kept.append(mib(2048))
    for _ in rounds():
        mib(1500)
        kept.append(mib(20))  # under_a_peak


@program
def in_five_rounds():
    for _ in rounds(5):
        kept.append(mib(3))


@program
def in_four_rounds():
    for _ in rounds(4):
        kept.append(mib(3))


@program
def every_fifth_round():
    for number in rounds():
        if number % 5 == 0:
            kept.append(mib(10))


@program
def late():
    kept.append(mib(1))
    for number in rounds():
        if number >= 28:
            kept.append(mib(4))


@program
def one_growing_tensor():
    log = mib(1)
    for _ in rounds():
        log = torch.cat([log, mib(2)])


@program
def in_an_object_that_refers_to_itself():
    engine = Cycle([])
    for _ in rounds():
        engine.held.append(mib(6))


@program
def beside_varying_requests():
    sizes, last = random.Random(1), {}
    for _ in rounds():
        last["output"] = mib(sizes.randint(1, 900))
        kept.append(mib(1))  # beside_varying_requests


@program
def beside_a_cache():
    for number in rounds():
        if number < 24:
            kept.append(mib(100))
        kept.append(mib(2))  # beside_a_cache


@program
def beside_garbage():
    for _ in rounds():
        Cycle(mib(50))
        kept.append(mib(5))  # beside_garbage


@program
def outside_pytorch():
    mib(1)
    for _ in rounds():
        ctypes.CDLL("libcuda.so.1").cuMemAlloc_v2(
            ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(8 * MiB)
        )


@program
def pinned():
    mib(1)
    for _ in rounds():
        kept.append(torch.empty(4 * MiB, dtype=torch.uint8, pin_memory=True))


@program
def until_the_card_is_full():
    try:
        for _ in rounds(100):
            kept.append(mib(1024))
    except torch.OutOfMemoryError:
        return


@program
def in_a_worker():
    requests, replies = os.pipe(), os.pipe()
    if not (pid := os.fork()):
        print(json.dumps(["in_a_worker", os.getpid()]), flush=True)
        while os.read(requests[0], 1) == b"y":
            kept.append(mib(7))
            os.write(replies[1], b"y")
        os._exit(0)
    for _ in rounds(12):
        os.write(requests[1], b"y")
        os.read(replies[0], 1)
    os.write(requests[1], b"n")
    os.waitpid(pid, 0)


@program
def graphs():
    for _ in rounds(12):
        kept.append(torch.cuda.CUDAGraph())
        with torch.cuda.graph(kept[-1]):
            mib(200).add_(1)


@program
def clients_in_lockstep():
    async def client():
        for _ in rounds(20):
            scratch = mib(50)
            await asyncio.sleep(0)
            kept.append(mib(2))
            del scratch

    async def serve():
        await asyncio.gather(*(client() for _ in range(4)))

    asyncio.run(serve())


@program
def in_a_smaller_second_stage():
    first_stage = [mib(100) for _ in range(30)]
    for number in rounds(32):
        if number >= 20:
            first_stage.clear()
            kept.append(mib(16))


@program
def two_epochs():
    for _ in range(2):
        outputs = [mib(16) for _ in rounds(20)]
        del outputs


@program
def phases():
    for name in ("load", "serve"):
        with vram_probe.phase(name):
            for size in range(1, 500):
                mib(size)
            kept.append(mib(100))


@program
def cache_that_stops():
    cache = collections.deque(maxlen=32)
    for _ in rounds():
        cache.append(mib(30))


@program
def cache_of_random_keys():
    keys, cache = random.Random(2), {}
    for _ in rounds():
        if (key := keys.randrange(16)) not in cache:
            cache[key] = mib(30)


@program
def window_of_varying_requests():
    sizes, window = random.Random(3), collections.deque(maxlen=8)
    for _ in rounds():
        window.append(mib(sizes.randint(1, 300)))


@program
def cleared_now_and_then():
    for number in rounds(60):
        if number % 15 == 0:
            kept.clear()
        kept.append(mib(10))


@program
def garbage():
    gc.disable()
    for _ in rounds():
        Cycle(mib(50))


@program
def garbage_with_autograd_graphs():
    gc.disable()
    weight = torch.ones(MiB, device="cuda", requires_grad=True)
    for _ in rounds():
        Cycle((weight + 1).sin().sum())


@program
def pinned_buffers_of_varying_size():
    mib(1)
    sizes = random.Random(4)
    for _ in rounds():
        torch.empty(sizes.randint(1, 32 * MiB), dtype=torch.uint8, pin_memory=True)


def train(after_step, steps=12, rows=4096):
    layers = [torch.nn.Linear(1024, 1024, bias=False, device="cuda") for _ in range(4)]
    model = torch.nn.Sequential(*itertools.chain(*((each, torch.nn.Tanh()) for each in layers)))
    # SGD keeps one copy of the parameters.
    optimizers = [torch.optim.SGD(each.parameters(), momentum=0.9) for each in layers]
    batch = torch.zeros(rows, 1024, device="cuda")
    for _ in range(steps):
        model.zero_grad()
        output = model(batch)
        output.sum().backward()
        for optimizer in optimizers:
            optimizer.step()
        after_step(output)
        del output


@program
def training():
    train(lambda output: None)


@program
def training_that_keeps_its_outputs():
    train(lambda output: kept.append(output.detach()))


@program
def without_rounds():
    for _ in range(40):
        mib(500)
        kept.append(mib(20))


@program
def loading_and_then_serving():
    for _ in range(40):
        mib(500)
        kept.append(mib(20))
    for _ in range(40):
        mib(500)


@program
def long_run():
    for number in rounds(int(os.environ.get("ROUNDS", 20_000))):
        mib(900 if number == 12_345 else 2)
        torch.cuda.reset_peak_memory_stats()
        if number % 20 == 0:
            kept.append(mib(0.625))


if __name__ == "__main__":
    # An optimizer imports this, and each fork would do so again.
    import torch._dynamo

    for name in sys.argv[1:] or PROGRAMS:
        if not (child := os.fork()):
            print(json.dumps([name, os.getpid()]), flush=True)
            PROGRAMS[name]()
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0, name
