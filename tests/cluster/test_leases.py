import subprocess
import sys

from harness.cluster.leases import Lease

GPUS = ["GPU-a", "GPU-b", "GPU-c", "GPU-d"]


def test_a_lease_is_all_or_nothing(tmp_path):
    first, second = Lease(tmp_path, GPUS, 3), Lease(tmp_path, GPUS, 2)
    assert first.wait(0)
    assert not second.wait(0)
    assert second.gpus == []
    first.release()
    assert second.wait(0)


def test_a_narrow_request_does_not_overtake_a_wide_one(tmp_path):
    running = Lease(tmp_path, GPUS, 1)
    assert running.wait(0)
    wide, narrow = Lease(tmp_path, GPUS, 4), Lease(tmp_path, GPUS, 1)
    assert not narrow.wait(0)
    running.release()
    assert not narrow.wait(0)
    assert wide.wait(0)


def test_requests_for_other_gpus_do_not_queue_together(tmp_path):
    running, waiting = Lease(tmp_path, GPUS[:2], 2), Lease(tmp_path, GPUS[:2], 2)
    assert running.wait(0)
    assert not waiting.wait(0)
    elsewhere = Lease(tmp_path, GPUS[2:], 2)
    assert elsewhere.wait(0)
    assert elsewhere.gpus == GPUS[2:]


def test_a_dead_waiter_loses_its_place(tmp_path):
    program = (
        "import sys, pathlib; from harness.cluster.leases import Lease;"
        "Lease(pathlib.Path(sys.argv[1]), sys.argv[2:], 4)"
    )
    subprocess.run([sys.executable, "-c", program, tmp_path, *GPUS], check=True)
    assert list(tmp_path.glob("*.ticket"))
    assert Lease(tmp_path, GPUS, 1).wait(0)


def test_a_process_that_inherits_the_lease_holds_it(tmp_path):
    lease = Lease(tmp_path, GPUS, 4)
    assert lease.wait(0)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, pass_fds=lease.descriptors):
        lease.release()
        successor = Lease(tmp_path, GPUS, 1)
        assert not successor.wait(0)
    assert successor.wait(0)
