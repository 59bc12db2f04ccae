"""Runs the harness as a user would."""

import json
import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import psutil

ROOT = Path(__file__).parent.parent
HARNESS = [sys.executable, "-m", "harness"]

#: The start of every test script that uses the GPU.
PRELUDE = """\
import os, sys, time, torch
MiB = 1 << 20
def mib(size, device="cuda"):
    return torch.empty(int(size * MiB), dtype=torch.uint8, device=device)
def capture(work, pool=None, **options):
    graph = torch.cuda.CUDAGraph(**options)
    with torch.cuda.graph(graph, pool=pool):
        work()
    return graph
"""


def environ(**changes):
    """The caller's environment less what would steer the harness."""
    env = {k: v for k, v in os.environ.items() if k != "CI" and not k.startswith("PYTEST_")}
    path = os.pathsep.join(filter(None, [str(ROOT), env.get("PYTHONPATH")]))
    return env | {"PYTHONPATH": path} | changes


def harness(*arguments, cwd, code=0, timeout=400, stdin=None, **env):
    done = subprocess.run(
        [*HARNESS, *map(str, arguments)],
        cwd=cwd,
        env=environ(**env),
        input=stdin,
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert code in (None, done.returncode), f"exit {done.returncode}\n{done.stdout}{done.stderr}"
    return done


def harness_json(command, *arguments, **options):
    return json.loads(harness(*command.split(), "--json", *arguments, **options).stdout)


def start_harness(*arguments, cwd, own_group=False, **env):
    return subprocess.Popen(
        [*HARNESS, *map(str, arguments)],
        cwd=cwd,
        env=environ(**env),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=own_group,
        text=True,
    )


def occupy(box, gpu, size, **env):
    """A process that is not the harness's. It holds the memory until its stdin closes."""
    program = (
        "from ctypes import *; "
        f"CDLL(None).cudaMalloc(byref(c_void_p()), c_size_t({size})); open(0).read()"
    )
    env = environ(**env) | {"CUDA_VISIBLE_DEVICES": str(gpu)}
    process = subprocess.Popen([sys.executable, "-c", program], env=env, stdin=subprocess.PIPE)
    eventually(lambda: box.ledger().used_bytes(gpu) > size)
    return process


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text))
    return path


def torch_script(path, body):
    return write(path, PRELUDE + textwrap.dedent(body))


def by_param(run, name):
    return {case["params"][name]: case for case in run["cases"]}


def log_of(run, case, name):
    return (Path(run["run_dir"]) / case["folder"] / "logs" / f"{name}.log").read_text()


def eventually(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return result


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
