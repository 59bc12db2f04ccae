"""Starts ranks as torchrun would, on loopback."""

import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def run_ranks(count, arguments, variables=None):
    """Each rank's finished process, with its output."""
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    shared = {
        **os.environ,
        **(variables or {}),
        "WORLD_SIZE": str(count),
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(port),
        "GLOO_SOCKET_IFNAME": "lo",
        "OMP_NUM_THREADS": "1",
    }

    def run(rank):
        return subprocess.run(
            [sys.executable, *map(str, arguments)],
            cwd=Path(__file__).parents[2],
            env={**shared, "RANK": str(rank), "LOCAL_RANK": str(rank)},
            capture_output=True,
            text=True,
            timeout=300,
        )

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(run, range(count)))
