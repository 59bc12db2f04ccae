"""Ranks wait for each other where real ones do."""

import pytest

from harness.units import MiB

pytestmark = pytest.mark.slow

FLOAT, INVALID_USAGE, NOT_READY = 7, 5, 600


def begin_joining(remote, device, unique_id, rank):
    remote.cudaSetDevice(device)
    remote.send("ncclCommInitRank", ..., 2, unique_id, rank)


def communicator_of(remote):
    status, ((communicator, *_),) = remote.receive()
    assert status == 0
    return communicator


@pytest.fixture
def pair(box, start):
    ranks = [start(box), start(box)]
    (unique_id,) = ranks[0].words("ncclGetUniqueId", ...)
    begin_joining(ranks[0], 0, unique_id, 0)
    assert ranks[0].is_waiting()
    begin_joining(ranks[1], 1, unique_id, 1)
    return [(rank, communicator_of(rank)) for rank in ranks]


def test_a_collective_returns_but_its_stream_waits_for_the_peer(pair):
    (first, ours), (second, theirs) = pair
    stream, later, event = first.stream(), first.stream(), first.cudaEventCreate(...)
    first.ncclAllReduce(0, 0, 1, FLOAT, 0, ours, stream)
    first.cudaEventRecord(event, stream)
    first.cudaStreamWaitEvent(later, event, 0)
    assert first.status("cudaEventQuery", event) == NOT_READY
    assert first.status("cudaStreamQuery", later) == NOT_READY
    first.send("cudaDeviceSynchronize")
    assert first.is_waiting()
    second.ncclAllReduce(0, 0, 1, FLOAT, 0, theirs, 0)
    assert first.receive() == [0, []]


def test_a_receive_waits_for_its_send(pair):
    (first, ours), (second, theirs) = pair
    first.ncclRecv(0, 1, FLOAT, 1, ours, 0)
    assert first.status("cudaStreamQuery", 0) == NOT_READY
    second.ncclSend(0, 1, FLOAT, 0, theirs, 0)
    assert first.status("cudaStreamQuery", 0) == 0


def test_aborting_ends_the_wait_for_a_dead_peer(pair):
    (first, ours), (second, _) = pair
    second.process.kill()
    first.ncclAllReduce(0, 0, 1, FLOAT, 0, ours, 0)
    assert first.status("cudaStreamQuery", 0) == NOT_READY
    first.ncclCommAbort(ours)
    assert first.status("cudaStreamSynchronize", 0) == 0


@pytest.mark.parametrize(("colors", "size", "ranks"), [((0, 0), 2, [1, 0]), ((0, 1), 1, [0, 0])])
def test_a_split_groups_by_color_and_orders_by_key(pair, colors, size, ranks):
    for (remote, communicator), color, key in zip(pair, colors, (9, 3), strict=True):
        remote.send("ncclCommSplit", communicator, color, key, ..., 0)
    for (remote, _), rank in zip(pair, ranks, strict=True):
        child = communicator_of(remote)
        assert (remote.ncclCommCount(child, ...), remote.ncclCommUserRank(child, ...)) == (
            size,
            rank,
        )


def test_two_ranks_cannot_share_a_gpu(box, start):
    ranks = [start(box), start(box)]
    (unique_id,) = ranks[0].words("ncclGetUniqueId", ...)
    for rank, remote in enumerate(ranks):
        begin_joining(remote, 0, unique_id, rank)
    assert [remote.receive()[0] for remote in ranks] == [INVALID_USAGE] * 2


@pytest.mark.parametrize(
    ("size", "variables", "mib"),
    [
        (1, {}, 388),  # Measured on an H100 and an H200.
        (2, {}, 484),  # vLLM's logs on H100s show 0.48 GiB for the experts' group at tp=2,
        (4, {}, 534),  # and 0.52 GiB at tp=4.
        (4, {"NCCL_NVLS_ENABLE": "0", "NCCL_CUMEM_ENABLE": "0"}, 290),  # As SGLang sets them.
    ],
)
def test_what_one_more_communicator_takes_on_an_h100(make_box, start, size, variables, mib):
    box = make_box("4xH100")
    ranks = [start(box, **variables) for _ in range(size)]

    def free_after_one_more():
        (unique_id,) = ranks[0].words("ncclGetUniqueId", ...)
        for rank, remote in enumerate(ranks):
            remote.cudaSetDevice(rank)
            remote.send("ncclCommInitRank", ..., size, unique_id, rank)
        for remote in ranks:
            remote.ncclAllReduce(0, 0, 1, FLOAT, 0, communicator_of(remote), 0)
        return ranks[0].cudaMemGetInfo(..., ...)[0]

    assert free_after_one_more() - free_after_one_more() == mib * MiB
