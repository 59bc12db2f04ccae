"""How a case can end. A matrix expects these words, and results store them."""

from typing import Literal

Status = Literal["pass", "oom", "error", "timeout", "skipped"]
FailureKind = Literal[
    "device_oom",
    "driver_oom",
    "pinned_host_oom",
    "host_oom",
    "shm_exhausted",
    "kv_cache_too_small",
    "startup_free_memory",
    "not_memory",
]
