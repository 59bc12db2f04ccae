"""What each thing costs, and who pays."""

import os
import subprocess
from importlib.metadata import distribution

import pytest

from harness.units import GiB, KiB, MiB

pytestmark = pytest.mark.slow

INVALID_VALUE, OUT_OF_MEMORY, NO_PEER_ACCESS = 1, 2, 217


def held(box, remote, category, gpu=0):
    return box.ledger().account(remote.process.pid, gpu).bytes[category]


def test_a_neighbour_needs_only_the_driver_api(box, cuda):
    profile = box.spec.profile
    cuda.cuInit(0)
    assert cuda.cuDeviceGetCount(...) == 2
    assert box.ledger().accounts() == []
    cuda.cuCtxSetCurrent(cuda.cuDevicePrimaryCtxRetain(..., cuda.cuDeviceGet(..., 1)))
    cuda.cuMemAlloc_v2(..., GiB)
    used = GiB + profile.memory.context
    assert cuda.cuMemGetInfo_v2(..., ...) == [
        profile.cuda_total_bytes - used,
        profile.cuda_total_bytes,
    ]
    assert [box.ledger().used_bytes(gpu) for gpu in (0, 1)] == [0, used]
    cuda.cuDevicePrimaryCtxRelease_v2(1)
    assert box.ledger().used_bytes(1) == 0


def test_allocations_round_as_on_an_h200(box, cuda):
    totals = []
    for size in (1, 1000, MiB, MiB + 1, 3 * MiB, 64 * MiB + 1):
        cuda.cudaMalloc(..., size)
        totals.append(held(box, cuda, "allocations") / MiB)
    assert totals == [2, 2, 2, 4, 8, 74]


def test_freeing_returns_memory_and_keeps_the_peak(box, cuda):
    buffer = cuda.cudaMalloc(..., GiB)
    cuda.cudaFree(buffer)
    assert cuda.status("cudaFree", buffer) == INVALID_VALUE
    account = box.ledger().account(cuda.process.pid, 0)
    assert (account.bytes["allocations"], account.peak_bytes["allocations"]) == (0, GiB)
    assert account.peak_total_bytes == account.total_bytes + GiB


def test_processes_share_a_card_until_one_dies(box, start):
    first, second = start(box), start(box)
    first.cudaMalloc(..., 12 * GiB)
    assert second.status("cudaMalloc", ..., 12 * GiB) == OUT_OF_MEMORY
    first.process.kill()
    os.waitid(os.P_PID, first.process.pid, os.WEXITED | os.WNOWAIT)  # leaves a zombie
    second.cudaMalloc(..., 12 * GiB)
    assert [account.alive for account in box.ledger().accounts()] == [False, True]


def test_a_forked_child_does_not_keep_its_parents_memory(box, cuda):
    cuda.cudaMalloc(..., GiB)
    cuda.fork(False)
    cuda.process.wait()
    assert box.ledger().used_bytes(0) == 0


def test_a_full_card_has_no_room_for_a_context(box, start):
    first = start(box)
    free, _ = first.cudaMemGetInfo(..., ...)
    first.cudaMalloc(..., free - 4 * MiB)
    assert start(box).status("cudaSetDevice", 0) == OUT_OF_MEMORY


def test_streams_and_cublas_handles(make_box, start):
    box = make_box("1xH200")
    cuda = start(box)
    for _ in range(128):
        cuda.stream()
    assert held(box, cuda, "handles") == 70 * MiB
    handle = cuda.cublasCreate_v2(...)
    assert held(box, cuda, "handles") == 136 * MiB
    cuda.cublasDestroy_v2(handle)
    assert held(box, cuda, "handles") == 70 * MiB


def test_graphs_cost_at_instantiation_and_their_memory_is_reused(make_box, start):
    box = make_box("1xL4-cuda12.2")
    cuda = start(box)
    stream, handle = cuda.stream(), cuda.cublasCreate_v2(...)
    cuda.cublasSetStream_v2(handle, stream)
    cuda.cudaStreamBeginCapture(stream, 0)
    for _ in range(3 * MiB // (64 * KiB)):
        cuda.cublasSgemm_v2(handle)
    graph = cuda.cudaStreamEndCapture(stream, ...)
    assert held(box, cuda, "graphs") == 0

    executable = cuda.cudaGraphInstantiate(..., graph, 0)
    assert held(box, cuda, "graphs") == 4 * MiB
    cuda.cudaGraphExecDestroy(executable)
    assert held(box, cuda, "graphs") == 4 * MiB
    for expected in (4 * MiB, 6 * MiB):
        cuda.cudaGraphInstantiate(..., graph, 0)
        assert held(box, cuda, "graphs") == expected

    cuda.cudaMalloc(..., cuda.cudaMemGetInfo(..., ...)[0] - 2 * MiB)
    assert cuda.status("cudaGraphInstantiate", ..., graph, 0) == OUT_OF_MEMORY


@pytest.mark.parametrize(
    ("size", "cost"), [(1024, 0), (1536, 2), (2048, 4), (3072, 12), (4096, 20)]
)
def test_a_kernels_arguments_are_read_from_its_code(make_box, start, tmp_path, size, cost):
    box = make_box(
        "1xL4", "graphs: {executable: 0, kernel_node: 0, arguments_2kib: 4M, arguments_4kib: 20M}"
    )
    header = ".version 8.0\n.target sm_89\n.address_size 64\n"
    (tmp_path / "k.ptx").write_text(f"{header}.visible .entry k(.param .b8 a[{size}]) {{ ret; }}")
    ptxas = distribution("triton").locate_file("triton/backends/nvidia/bin/ptxas")
    subprocess.run([ptxas, "-arch=sm_89", "k.ptx", "-o", "k.cubin"], cwd=tmp_path, check=True)

    cuda = start(box)
    stream = cuda.stream()
    module = cuda.cuModuleLoadData(..., (tmp_path / "k.cubin").read_bytes().decode("latin-1"))
    kernel = cuda.cuModuleGetFunction(..., module, "k")
    cuda.cudaStreamBeginCapture(stream, 0)
    cuda.cuLaunchKernel(kernel, *[1] * 6, 0, stream, 0, 0)
    cuda.cudaGraphInstantiate(..., cuda.cudaStreamEndCapture(stream, ...), 0)
    assert held(box, cuda, "graphs") == cost * MiB
    assert held(box, cuda, "modules") == box.spec.profile.modules.first_kernel + 2 * MiB


def test_multicast_is_for_nvswitch_cards_and_adds_no_memory(make_box, start, cuda):
    two_devices_and_a_gib, recommended, not_supported = {"pointer": [2, GiB]}, 1, 801
    cuda.cudaSetDevice(0)
    assert cuda.status("cuMulticastCreate", ..., two_devices_and_a_gib) == not_supported
    box = make_box("2xH100")
    hopper = start(box)
    hopper.cudaSetDevice(0)
    assert hopper.cuMulticastGetGranularity(..., two_devices_and_a_gib, recommended) == 512 * MiB
    hopper.cuMulticastCreate(..., two_devices_and_a_gib)
    assert held(box, hopper, "allocations") == 0


def test_mapped_memory_lives_until_released_and_unmapped(box, cuda):
    cuda.cudaSetDevice(0)
    pinned_on_device_0 = {"pointer": [1, 1]}
    start = cuda.cuMemAddressReserve(..., 100 * GiB, 0, 0, 0)
    assert held(box, cuda, "allocations") == 0
    assert cuda.status("cuMemCreate", ..., MiB, pinned_on_device_0, 0) == INVALID_VALUE
    assert cuda.status("cuMemCreate", ..., 100 * GiB, pinned_on_device_0, 0) == OUT_OF_MEMORY
    handle = cuda.cuMemCreate(..., GiB, pinned_on_device_0, 0)
    cuda.cuMemMap(start, GiB, 0, handle, 0)
    cuda.cuMemRelease(handle)
    assert held(box, cuda, "allocations") == GiB
    cuda.cuMemUnmap(start, GiB)
    assert held(box, cuda, "allocations") == 0


def test_shared_memory_is_paid_by_its_owner_and_needs_peer_access(make_box, start):
    for card, status in (("H100", 0), ("L4", NO_PEER_ACCESS)):
        box = make_box(f"2x{card}")
        owner, peer = start(box), start(box)
        (handle,) = owner.words("cudaIpcGetMemHandle", ..., owner.cudaMalloc(..., GiB))
        peer.cudaSetDevice(1)
        assert peer.cudaDeviceCanAccessPeer(..., 1, 0) == (status == 0)
        assert peer.status("cudaIpcOpenMemHandle", ..., handle[:8], 1) == status
        assert held(box, peer, "allocations", gpu=1) == 0


def test_the_pinned_limit_is_for_the_whole_box(make_box, start):
    box = make_box("1xRTX4090-WSL")
    first, second = start(box), start(box)
    buffer = first.cudaHostAlloc(..., box.spec.profile.memory.pinned_limit, 0)
    assert second.status("cudaHostAlloc", ..., MiB, 0) == OUT_OF_MEMORY
    first.cudaFreeHost(buffer)
    second.cudaHostAlloc(..., MiB, 0)
