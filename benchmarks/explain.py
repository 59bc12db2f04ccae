"""Times the log reader on large logs, each with one real failure in the middle.

    python benchmarks/explain.py [--size 1GB] [SHAPE...]

Each log is generated into a pipe and read by a fresh process, so nothing is written to disk.
"""

import argparse
import json
import random
import string
import subprocess
import sys
from collections.abc import Callable

from harness.units import format_size, parse_size

READER = """
import json, re, sys, time
from harness.results.logs import explain_stream
failure = explain_stream(sys.stdin.buffer)
# Unlike ru_maxrss, this does not start from the parent's size.
peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
print(json.dumps([failure.kind, failure.requested_bytes, time.process_time(), peak]))
"""
FAILURE = (
    "[rank2]: torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 96.00 MiB. GPU 2 has "
    "a total capacity of 22.05 GiB of which 40.00 MiB is free.\n"
)
CHATTER = (
    "Engine 000: Avg prompt throughput: {n}.0 tokens/s, Running: 4 reqs, GPU KV cache usage: 3.1%",
    "Free memory on device (21.{n}/22.05 GiB) on startup. Desired GPU memory utilization is 0.9.",
    "Available KV cache memory: 9.{n} GiB",
    "Decode out of memory happened. #retracted_reqs: {n}",
    "If you run out of memory, consider decreasing gpu_memory_utilization.",
    "No available shared memory broadcast block found in {n} seconds.",
    "CUDA out of memory while autotuning, retrying with block size {n}",
    "Memory profiling takes {n} seconds. Total non KV cache memory: 3.1GiB; no error, not killed",
)
#: Distinct lines, about 8 MB of them, which are then repeated.
LINES = 50_000


def chatter(rng: random.Random) -> str:
    rank, text = rng.randrange(4), rng.choice(CHATTER).format(n=rng.randrange(100))
    return (
        f"\x1b_bk;t={rng.randrange(10**13)}\x07\x1b[36m(Worker_TP{rank} pid={700 + rank})\x1b[0m "
        f"INFO 01-28 15:59:{rng.randrange(10, 60)} [worker.py:88] {text}\n"
    )


def unique(rng: random.Random) -> str:
    return f"{chatter(rng)[:-1]} request={''.join(rng.choices(string.ascii_letters, k=16))}\n"


SHAPES: dict[str, Callable[[random.Random], str]] = {
    "chatter": chatter,
    "unique-lines": unique,
    "short-lines": lambda rng: f"step {rng.randrange(10**6)} loss 0.{rng.randrange(1000)}\n",
    "one-line": lambda rng: unique(rng).replace("\n", " "),
}


def measure(shape: str, size: int) -> None:
    rng = random.Random(0)
    filler = "".join(SHAPES[shape](rng) for _ in range(LINES)).encode()
    failure = FAILURE.replace("\n", " ") if shape == "one-line" else FAILURE
    copies = -(-size // len(filler))
    command = [sys.executable, "-c", READER]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as reader:
        assert reader.stdin
        for copy in range(copies):
            reader.stdin.write(failure.encode() * (copy == copies // 2) + filler)
        kind, requested, seconds, peak = json.loads(reader.communicate()[0])
    print(
        f"{shape:13} {copies * len(filler) / 1e9:5.2f} GB {seconds:6.1f} s of CPU "
        f"{peak / 1e6:5.0f} MB  {kind}, {format_size(requested) if requested else 'no size'}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", metavar="SHAPE", help=", ".join(SHAPES))
    parser.add_argument("--size", type=parse_size, default="1GB")
    arguments = parser.parse_args()
    if unknown := set(arguments.shapes) - set(SHAPES):
        parser.error(f"no such shape: {', '.join(sorted(unknown))}")
    for shape in arguments.shapes or SHAPES:
        measure(shape, arguments.size)


if __name__ == "__main__":
    main()
