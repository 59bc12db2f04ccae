"""What the tests and the suites share."""

import signal
from collections import Counter

import pytest

from harness.errors import MachineFault
from harness.gpus.choice import real_nvml

# A shell's background job ignores SIGINT, and so would the processes that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


def _why_no_gpu():
    try:
        return None if real_nvml() else "no NVIDIA driver is installed"
    except MachineFault as fault:
        return str(fault)


def pytest_addoption(parser):
    parser.addoption("--exhaustive", action="store_true", help="run all of each sampled test")


def pytest_collection_modifyitems(config, items):
    seen, kept, left_out = Counter(), [], []
    for item in items:
        sampled = item.get_closest_marker("sampled")
        if not sampled or config.option.exhaustive or item.get_closest_marker("real_gpu"):
            kept.append(item)
            continue
        seen[item.function] += 1
        (left_out if seen[item.function] > sampled.args[0] else kept).append(item)
    items[:] = kept
    config.hook.pytest_deselected(items=left_out)


def pytest_runtest_setup(item):
    if item.get_closest_marker("real_gpu") and (reason := _why_no_gpu()):
        pytest.skip(f"needs a real GPU: {reason}")


@pytest.fixture(
    scope="session",
    params=[
        pytest.param(["--emulate", "1xL4"], id="emulated"),
        pytest.param(["--real"], id="real", marks=pytest.mark.real_gpu),
    ],
)
def one_gpu(request):
    """Options for `record`. A test that takes them makes the same checks on both kinds of GPU."""
    return [*request.param, "--gpus", "1"]


@pytest.fixture
def no_driver():
    if _why_no_gpu() != "no NVIDIA driver is installed":
        pytest.skip("needs a machine with no NVIDIA driver")
