"""What CUDA forbids. The codes during capture are those that an H200 returned."""

import pytest

from harness.emulator import unknown_calls

pytestmark = pytest.mark.slow

GLOBAL, THREAD_LOCAL, RELAXED = range(3)
NOT_INITIALIZED, NO_DEVICE, INVALID_DEVICE = 3, 100, 101
UNSUPPORTED, INVALIDATED, UNJOINED, IMPLICIT = 900, 901, 904, 906
CAPTURED_EVENT, WRONG_THREAD = 907, 908


def during_capture(cuda, stream, mode, *call, in_thread=False):
    cuda.cudaStreamBeginCapture(stream, mode)
    return cuda.status(*call, in_thread=in_thread), cuda.status("cudaStreamEndCapture", stream, ...)


@pytest.mark.parametrize("mode", [GLOBAL, THREAD_LOCAL, RELAXED])
def test_calls_during_capture(cuda, mode):
    stream, other, event = cuda.stream(), cuda.stream(), cuda.cudaEventCreate(...)
    buffer = cuda.cudaMalloc(..., 64)
    cuda.cudaEventRecord(event, other)
    refused, allowed = (UNSUPPORTED, INVALIDATED), (0, 0)
    unsafe = allowed if mode == RELAXED else refused
    for expected, *call in [
        (allowed, "cudaMemGetInfo", ..., ...),
        (allowed, "cudaMemcpy", ..., buffer, 4, 2),
        (unsafe, "cudaMalloc", ..., 64),
        (unsafe, "cudaFree", buffer),
        (unsafe, "cudaHostAlloc", ..., 64, 0),
        (unsafe, "cudaStreamSynchronize", other),
        (unsafe, "cudaEventQuery", event),
        (unsafe, "cudaEventSynchronize", event),
        (refused, "cudaDeviceSynchronize"),
        (refused, "cudaStreamSynchronize", stream),
        (refused, "cudaStreamQuery", stream),
    ]:
        assert during_capture(cuda, stream, mode, *call) == expected, call


def test_only_the_global_mode_polices_other_threads(cuda):
    stream, call = cuda.stream(), ("cudaMalloc", ..., 64)
    assert during_capture(cuda, stream, GLOBAL, *call, in_thread=True) == (UNSUPPORTED, INVALIDATED)
    assert during_capture(cuda, stream, THREAD_LOCAL, *call, in_thread=True) == (0, 0)


def test_a_thread_can_relax_the_rules_for_itself(cuda):
    cuda.cudaThreadExchangeStreamCaptureMode({"pointer": [RELAXED]})
    assert during_capture(cuda, cuda.stream(), GLOBAL, "cudaMalloc", ..., 64) == (0, 0)


def test_a_captured_event_cannot_be_queried(cuda):
    stream, event = cuda.stream(), cuda.cudaEventCreate(...)
    cuda.cudaStreamBeginCapture(stream, RELAXED)
    cuda.cudaEventRecord(event, stream)
    assert cuda.status("cudaEventQuery", event) == CAPTURED_EVENT
    assert cuda.status("cudaStreamEndCapture", stream, ...) == INVALIDATED


def test_the_default_stream_cannot_be_used_while_a_blocking_one_captures(cuda):
    call = ("cudaMemset", cuda.cudaMalloc(..., 64), 0, 64)
    blocking = cuda.cudaStreamCreate(...)
    assert during_capture(cuda, blocking, RELAXED, *call) == (IMPLICIT, INVALIDATED)


def test_a_capture_ends_where_it_began(cuda):
    stream = cuda.stream()
    cuda.cudaStreamBeginCapture(stream, GLOBAL)
    assert cuda.status("cudaStreamEndCapture", stream, ..., in_thread=True) == WRONG_THREAD


@pytest.mark.parametrize("joined", [True, False])
def test_capture_spreads_through_events_and_must_be_joined(cuda, joined):
    origin, side, event = cuda.stream(), cuda.stream(), cuda.cudaEventCreate(...)
    buffer = cuda.cudaMalloc(..., 64)
    cuda.cudaStreamBeginCapture(origin, GLOBAL)
    cuda.cudaMemsetAsync(buffer, 0, 64, origin)
    cuda.cudaEventRecord(event, origin)
    cuda.cudaStreamWaitEvent(side, event, 0)
    cuda.cudaMemsetAsync(buffer, 0, 64, side)
    if joined:
        cuda.cudaEventRecord(event, side)
        cuda.cudaStreamWaitEvent(origin, event, 0)
        assert cuda.cudaGraphGetNodes(cuda.cudaStreamEndCapture(origin, ...), 0, ...) == 2
    else:
        assert cuda.status("cudaStreamEndCapture", origin, ...) == UNJOINED
    assert cuda.cudaStreamIsCapturing(side, ...) == 0


def test_a_bad_ordinal_fails_and_is_the_last_error_once(cuda):
    assert cuda.status("cudaSetDevice", 2) == INVALID_DEVICE
    assert cuda.status("cudaGetLastError") == INVALID_DEVICE
    assert cuda.status("cudaGetLastError") == 0


@pytest.mark.parametrize(
    ("visible", "gpus"),
    [("2,0", [2, 0]), ("1, 2", [1, 2]), ("{2},{1:.12}", [2, 1]), ("1,7,0", [1]), ("0,-1", [0])],
)
def test_visible_devices(make_box, start, visible, gpus):
    box = make_box("3xL4")
    cuda = start(box, CUDA_VISIBLE_DEVICES=visible.format(*box.uuids))
    for device in range(cuda.cudaGetDeviceCount(...)):
        cuda.cudaSetDevice(device)
    assert [account.gpu for account in box.ledger().accounts()] == gpus


@pytest.mark.parametrize(
    ("visible", "error"), [("", NO_DEVICE), ("GPU-x", NO_DEVICE), ("0,0", INVALID_DEVICE)]
)
def test_no_usable_device(box, start, visible, error):
    assert start(box, CUDA_VISIBLE_DEVICES=visible).status("cuInit", 0) == error


def test_cuda_is_lost_to_a_child_forked_after_initialisation(cuda):
    cuda.fork(True)
    assert cuda.cudaGetDeviceCount(...) == 2
    cuda.fork(True)
    assert cuda.status("cudaMalloc", ..., 64) == NOT_INITIALIZED


def test_unknown_calls_are_named_once_and_harmless_ones_never(box, cuda):
    report = box.folder / "report"
    cuda.cudaProfilerStart()
    assert unknown_calls(report) == []
    for name in ("cudaMalloc3DArray", "cuMemPoolCreate", "cublasSsyr2_v2", "cuMemPoolCreate"):
        cuda.status(name, ..., ...)
    assert unknown_calls(report) == ["cuMemPoolCreate", "cublasSsyr2_v2", "cudaMalloc3DArray"]
    assert len(report.read_text().split()) == 3
