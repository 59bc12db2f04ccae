"""Marks phases with 10,000 allocations in each, and times the marks alone."""

import time

import torch
import vram_probe

spent = 0.0
for name in ("load", "profile", "kv_cache", "capture", "warmup", "serve"):
    started = time.thread_time()
    with vram_probe.phase(name):
        inside = time.thread_time()
        for _ in range(10_000):
            torch.empty(1, device="cuda")
        started += time.thread_time() - inside
    spent += time.thread_time() - started
print("measured", spent / 6)
