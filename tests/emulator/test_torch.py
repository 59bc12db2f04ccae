"""Stock PyTorch on the emulated driver."""

import pytest

from harness.emulator import unknown_calls
from harness.units import GiB, MiB

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", params=["expandable_segments:False", "expandable_segments:True"])
def session(request, make_box, run_program):
    box = make_box("2xH100", "memory: {pinned_limit: 1 GiB}")
    variables = {"CUDA_VISIBLE_DEVICES": box.uuids[1], "PYTORCH_CUDA_ALLOC_CONF": request.param}
    (seen,) = run_program(box, "tensors.py", **variables)
    return box, seen


def test_sees_the_visible_card_without_making_a_context(session):
    box, seen = session
    profile = box.spec.profile
    assert seen["device"] == [profile.device_name, profile.cuda_total_bytes, box.uuids[1]]
    assert seen["contexts_after_queries"] == [False, 0]


def test_operators_run_with_no_unknown_call(session):
    box, seen = session
    assert seen["shapes"] == [[256, 256], [256, 256], [65536], [256, 256], [1, 4, 256, 64]]
    assert seen["round_trip"] == [3, 1, 2]
    assert seen["gradient"] == [8, 8]
    assert unknown_calls(box.folder / "report") == []


def test_torch_cuda_and_nvml_agree_with_the_ledger(session):
    _, seen = session
    (reserved_when_full, booked_when_full), (reserved, booked) = seen["reserved"]
    assert reserved_when_full == booked_when_full > 40 * GiB
    assert reserved == booked < GiB
    assert seen["free"][0] == seen["free"][1]


def test_running_out_raises_torchs_own_error(session):
    _, seen = session
    assert seen["oom"].startswith("OutOfMemoryError: CUDA out of memory. Tried to allocate 40.00")
    assert "total capacity of 79.19 GiB" in seen["oom"]


def test_device_memory_takes_no_host_memory(session):
    assert session[1]["resident"] < 2 * GiB


def test_pinned_memory_is_booked_and_limited(session):
    _, seen = session
    assert seen["pinned"] == [True, False]
    assert 4 * MiB <= seen["pinned_in_ledger"] < 5 * MiB
    assert "out of memory" in seen["pinned_oom"]


def test_a_graph_costs_by_kind_of_node_and_size_of_arguments(session):
    box, seen = session
    graphs, costs = box.spec.profile.graphs, seen["node_costs"]
    rounding = (2 * MiB + graphs.executable) / 2000
    assert costs["kernel"] == pytest.approx(graphs.kernel_node, abs=rounding)
    assert costs["triton"] == pytest.approx(graphs.kernel_node, abs=rounding)
    assert costs["matmul"] == pytest.approx(graphs.blas_node, abs=rounding)
    assert costs["copy"] == pytest.approx(graphs.copy_node, abs=rounding)
    assert costs["large_arguments"] > graphs.kernel_node + graphs.arguments_2kib + rounding


def test_reading_a_tensor_spoils_a_capture(session):
    assert "previous error during capture" in session[1]["item_during_capture"]


def test_process_groups(make_box, run_program):
    box = make_box("2xL4", "nccl: {connection: 10 MiB}\ngraphs: {kernel_node: 64 KiB}")
    ranks = run_program(box, "ranks.py", ranks=2)
    nccl = box.spec.profile.nccl
    each = nccl.communicator + nccl.channels * nccl.connection
    for value, seen in enumerate(ranks, start=1):
        assert seen["values"] == [[value] * 2, [value] * 4]
        assert seen["one_group"] == nccl.library + each
        assert seen["two_groups"] == nccl.library + 2 * each
        assert seen["no_groups"] == nccl.library
        assert seen["graph"] == 126 * MiB  # 2,000 nodes of 64 KiB, in whole pages
    assert ranks[0]["done_before_peer"] is False
    assert unknown_calls(box.folder / "report") == []
