"""Starts a private Ray cluster that touches only loopback, or joins someone else's."""

import importlib
import logging
import os
import secrets
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import psutil

from harness.cluster.scratch import Scratch
from harness.errors import BadInput, MachineFault

#: Ray appends up to 64 bytes to its folder's path, and a socket's may have 107.
_LONGEST_TEMP_DIR = 43 - len("/vram-12345678")

_ALWAYS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Under `uv run`, Ray would upload the working directory and start workers through uv.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    # Older Rays print a tip about this at each start.
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
    # It takes SIGTERM for a crash, and prints a C++ stack.
    "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1",
}
_PRIVATE = {
    # Despite its name this applies on Linux too. Without it Ray asks for a route to 8.8.8.8.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    # A workload's host OOM is a result, and no reason to kill its supervisor.
    "RAY_memory_monitor_refresh_ms": "0",
    # Workloads would inherit it.
    "RAY_worker_niceness": "0",
    "RAY_enable_metrics_collection": "0",
    # So that the next case need not wait for the last one's GPUs to be reported free.
    "RAY_raylet_report_resources_period_milliseconds": "20",
}
#: Functions of Ray's that have no switch.
_UNWANTED = (
    # Daemons that slow the start, and serve nothing that we use.
    "node.Node.start_api_server",
    "node.Node.start_monitor",
    "node.Node.start_log_monitor",
    # Prints a dead node's log to stdout, in the middle of --json.
    "worker.print_to_stdstream",
    # Its handlers drain the node for 30 s, and then exit with the signal's number.
    "utils.set_sigterm_handler",
    # Opens GPU 0, which may be forbidden or lost.
    "accelerators.nvidia_gpu.NvidiaGPUAcceleratorManager.get_current_node_accelerator_type",
)


@contextmanager
def private_cluster(gpus: int) -> Iterator[str]:
    """Yields the cluster's address. Its daemons die with the thread that enters this."""
    temp = tempfile.gettempdir()
    # Ray fails on a path that is not ASCII, too.
    scratch = Scratch(temp if len(temp) <= _LONGEST_TEMP_DIR and temp.isascii() else "/tmp")
    try:
        # Ray probes cloud metadata addresses, whatever it is told, unless this file exists.
        (scratch.path / "ray_bootstrap_config.yaml").write_text("{}\n")
        with _environ(_ALWAYS | _PRIVATE | {"RAY_AUTH_TOKEN": _TOKEN, "RAY_AUTH_MODE": "token"}):
            hidden = {"HOME": str(scratch.path), "CUDA_VISIBLE_DEVICES": None}
            with ExitStack() as stack:
                connection = _connection(
                    hidden,
                    address="local",
                    _node_ip_address="127.0.0.1",
                    include_dashboard=False,
                    # Ray starts a worker per CPU, and we need one.
                    num_cpus=1,
                    num_gpus=gpus,
                    resources={"TPU": 0},
                    object_store_memory=100 << 20,
                    _temp_dir=str(scratch.path),
                )
                with _guarding_daemons(scratch):
                    address = stack.enter_context(connection)
                yield address
    finally:
        scratch.close()


def is_connected() -> bool:
    return "ray" in sys.modules and bool(sys.modules["ray"].is_initialized())


@contextmanager
def _guarding_daemons(scratch: Scratch) -> Iterator[None]:
    """Hands Ray's processes to the watchdog as they appear, since we may end at any moment.

    The raylet dies with us, but its agents then spend a minute calling the dead cluster.
    """
    done = threading.Event()

    def guard() -> None:
        for child in psutil.Process().children():
            with suppress(psutil.Error):
                if str(scratch.path) in " ".join(child.cmdline()):
                    for process in [child, *child.children()]:
                        scratch.guard(process.pid)

    def watch() -> None:
        while not done.wait(0.1):
            guard()

    thread = threading.Thread(target=watch, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
        guard()


@contextmanager
def joined_cluster(address: str) -> Iterator[str]:
    """Connects to a running cluster, and leaves it running afterwards."""
    if address.startswith("ray://"):
        raise BadInput(
            "--ray-address takes the head's HOST:PORT, or auto, and no ray:// client address. "
            "Run the harness on one of the cluster's nodes."
        )
    local = address.startswith(("127.0.0.1:", "localhost:"))
    with _environ(_ALWAYS | (_PRIVATE if local else {})), _connection({}, address=address):
        yield address


# Ray reads the token once per process, so successive clusters must agree on it.
_TOKEN = secrets.token_hex(32)


@contextmanager
def _connection(while_starting: dict[str, str | None], **options: Any) -> Iterator[str]:
    try:
        import ray
    except ImportError as error:
        raise MachineFault("this command needs Ray: pip install ray") from error

    # If Ray was imported earlier, as by a test suite, it has read its variables already.
    with suppress(AttributeError):
        importlib.import_module("ray._raylet").Config.initialize("")
    # For good: a thread that outlives the cluster would start another, with Ray's defaults.
    importlib.import_module("ray._private.auto_init_hook").enable_auto_connect = False  # type: ignore[attr-defined]

    main = threading.current_thread() is threading.main_thread()
    on_sigterm = signal.getsignal(signal.SIGTERM)
    with _without_unwanted_parts(), ExitStack() as stack:
        stack.callback(ray.shutdown)
        try:
            with _environ(while_starting):
                context: Any = ray.init(logging_level=logging.ERROR, log_to_driver=False, **options)
        except Exception as error:
            raise MachineFault(f"Ray ({options['address']}) did not come up: {error}") from error
        finally:
            if main and on_sigterm is not None:
                signal.signal(signal.SIGTERM, on_sigterm)  # Ray installs its own.
        yield context.address_info["address"]


@contextmanager
def _without_unwanted_parts() -> Iterator[None]:
    from unittest.mock import patch  # It brings asyncio, which a command without Ray can spare.

    with ExitStack() as stack:
        for name in _UNWANTED:
            # On a Ray that has moved one, it merely runs.
            with suppress(ImportError, AttributeError):
                stack.enter_context(patch(f"ray._private.{name}", lambda *_, **__: None))
        yield


@contextmanager
def _environ(changes: "dict[str, str] | dict[str, str | None]") -> Iterator[None]:
    def apply(values: "dict[str, str] | dict[str, str | None]") -> None:
        for name, value in values.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value

    saved = {name: os.environ.get(name) for name in changes}
    apply(changes)
    try:
        yield
    finally:
        apply(saved)
