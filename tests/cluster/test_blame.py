"""One rank's failure sets off others. The result names the first, and its real kind."""

import pytest

from tests.support import by_param, harness_json, torch_script, write

pytestmark = pytest.mark.slow

JOB = """
    import torch.distributed as dist
    story, rank = sys.argv[1], int(os.environ["RANK"])
    torch.cuda.set_device(rank)
    dist.init_process_group("gloo")
    mib(1)

    if story == "survived":
        if rank == 0:
            try:
                mib(1 << 20)
            except torch.OutOfMemoryError:
                sys.excepthook(*sys.exc_info())
            mib(100)
        dist.barrier()
        if rank == 1:
            raise ValueError("a bug in \\udcff")
        time.sleep(600)
    elif story == "cleanup":
        try:
            mib(rank << 20)
            dist.barrier()
        finally:
            dist.destroy_process_group()
            time.sleep(0.5 * rank)
    elif story == "abort":
        try:
            mib(rank << 20)
            dist.barrier()
        except torch.OutOfMemoryError:
            raise
        except RuntimeError:
            os.abort()
    elif story == "driver" and rank == 1:
        torch.cuda.set_device(0)
        mib(1)
        torch.cuda.set_device(1)
        x = torch.zeros(8, device="cuda")
        graphs = [capture(x.zero_)]
        full = mib(torch.cuda.mem_get_info()[0] // MiB - 8)
        graphs += [capture(lambda: [x.zero_() for _ in range(1000)]) for _ in range(20)]
    elif story == "killed":
        if rank == 1:
            os.kill(os.getpid(), 9)
        dist.barrier()
"""


@pytest.fixture(scope="module")
def stories(tmp_path_factory):
    folder = tmp_path_factory.mktemp("blame")
    torch_script(folder / "job.py", JOB)
    matrix = write(
        folder / "m.yaml",
        """
        workload: {kind: command, run: "{python} job.py {story}", launch: per_rank}
        params: {gpus: 2}
        matrix: {story: [survived, cleanup, abort, driver]}
        """,
    )
    run = harness_json("run", matrix, "--emulate", "4xL4", cwd=folder, code=1)
    return by_param(run, "story")


@pytest.mark.parametrize(
    ("story", "kind"),
    [
        ("survived", "not_memory"),
        ("cleanup", "device_oom"),
        ("abort", "device_oom"),
        ("driver", "driver_oom"),
    ],
)
def test_the_rank_that_failed_first_is_blamed(stories, story, kind):
    failure = stories[story]["failure"]
    assert (failure["kind"], failure["rank"]) == (kind, 1)


def test_a_worker_that_torchrun_lost_to_a_signal_is_no_oom(tmp_path):
    torch_script(tmp_path / "job.py", JOB)
    command = "torchrun --nproc-per-node 2 --master-addr 127.0.0.1 --master-port 29613"
    arguments = ["--emulate", "2xL4", "--", *command.split(), "job.py", "killed"]
    [case] = harness_json("record", *arguments, cwd=tmp_path, code=1)["cases"]
    assert case["status"] == "error"
    assert "SIGKILL" in case["failure"]["message"]
