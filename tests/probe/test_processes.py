import sys

import pytest

from harness.units import GiB, MiB
from tests.support import ROOT, harness, write

pytestmark = pytest.mark.slow


def test_forked_spawned_and_executed_children_are_each_measured(record):
    case = record("""
        import multiprocessing, subprocess
        def work(size):
            mib(size)
        if sys.argv[1:]:
            work(300)
        elif __name__ == "__main__":
            for method, size in (("fork", 100), ("spawn", 200)):
                child = multiprocessing.get_context(method).Process(target=work, args=[size])
                child.start()
                child.join()
            subprocess.run(f"{sys.executable} {__file__} child", shell=True, check=True)
            assert not torch.cuda.is_initialized()
    """)
    peaks = [rank["metrics"]["peak_allocated_bytes"] / MiB for rank in case["ranks"]]
    assert peaks == [100, 200, 300]
    assert case["metrics"]["peak_allocated_bytes"] == 300 * MiB


def test_the_probe_changes_nothing_that_it_measures(record):
    case = record("""
        import vram_probe
        with vram_probe.phase("load"):
            assert not torch.cuda.is_initialized()
            torch.cuda.init()
        time.sleep(0.3)
        assert not torch._C._cuda_hasPrimaryContext(0)
        with vram_probe.phase("profile"):
            mib(256).zero_()
        assert torch.cuda.memory_reserved() == torch.cuda.max_memory_allocated() == 256 * MiB
        # The timed sampler runs during this capture, which any CUDA call of its own would break.
        capture(lambda: (mib(8).zero_(), time.sleep(0.4))).replay()
        torch.cuda.synchronize()
    """)
    assert (case["status"], case["notes"]) == ("pass", [])


def test_what_came_before_a_sigkill_is_kept(record):
    case = record(
        """
        graph = capture(lambda: mib(64).zero_())
        mib(2000)
        time.sleep(1.5)
        os.kill(os.getpid(), 9)
        """,
        code=1,
    )
    assert (case["status"], case["lower_bound"]) == ("error", True)
    assert "SIGKILL" in case["failure"]["message"]
    assert case["metrics"]["peak_allocated_bytes"] >= 2000 * MiB
    assert case["ranks"][0]["graphs"][0]["pool_bytes"] >= 64 * MiB


def test_a_worker_that_dies_with_its_killed_parent_is_seen_to_the_end(record):
    case = record("""
        import ctypes, multiprocessing
        Process, done = multiprocessing.get_context("fork").Process, multiprocessing.Event()
        def worker():
            ctypes.CDLL(None).prctl(1, 9)  # PR_SET_PDEATHSIG, SIGKILL
            mib(500)
            done.set()
            time.sleep(100)
        controller = Process(target=lambda: Process(target=worker).start())
        controller.start()
        done.wait()
        controller.kill()
    """)
    assert (case["status"], case["notes"]) == ("pass", [])
    assert case["metrics"]["min_headroom_bytes"] > 0


def test_an_oom_in_a_childs_capture_names_the_graph_and_the_holders(record):
    case = record(
        """
        import multiprocessing, vram_probe
        def worker():
            with vram_probe.phase("load"):
                weights = mib(1024)
            vram_probe.report(weights_bytes=weights.numel())
            with vram_probe.phase("capture"):
                with vram_probe.graph(16, "full"):
                    first = capture(lambda: mib(64).zero_())
                with vram_probe.graph(32, "full"):
                    capture(lambda: mib(500 * 1024))
        child = multiprocessing.get_context("fork").Process(target=worker)
        child.start()
        child.join()
        raise RuntimeError("the worker died")
        """,
        code=1,
    )
    failure = case["failure"]
    assert (case["status"], failure["kind"], failure["evidence"]) == ("oom", "device_oom", "probe")
    assert (failure["rank"], failure["phase"], failure["graph_size"]) == (0, "capture", 32)
    assert failure["requested_bytes"] == 500 * GiB
    assert failure["holders"]["weights_bytes"] == GiB
    held = sum(size or 0 for size in failure["holders"].values())
    assert held + failure["free_bytes"] == failure["capacity_bytes"]


def test_a_survived_oom_is_noted_and_not_blamed_for_a_later_bug(record):
    case = record(
        """
        import traceback
        try:
            mib(500 * 1024)
        except torch.OutOfMemoryError:
            traceback.print_exc()
        mib(1)
        {}["key"]
        """,
        code=1,
    )
    assert (case["status"], case["failure"]["kind"]) == ("error", "not_memory")
    assert case["failure"]["message"] == "KeyError: 'key'"
    assert case["ranks"][0]["caught_ooms"] == 1


def test_a_sitecustomize_that_ours_shadows_still_runs(tmp_path):
    write(tmp_path / "site" / "sitecustomize.py", "MARK = 'theirs'")
    program = "import sitecustomize, sys; print(sitecustomize.MARK, 'vram_probe' in sys.modules)"
    command = [sys.executable, "-c", program]
    path = f"{tmp_path / 'site'}:{ROOT}"
    done = harness("record", "--emulate", "1xL4", "--", *command, cwd=tmp_path, PYTHONPATH=path)
    assert done.stdout.startswith("theirs True\n")
    assert "Nothing was measured" in done.stdout


def test_a_pool_of_workers_is_measured_up_to_its_termination(record):
    case = record("""
        import multiprocessing
        def work(size):
            mib(size)
        with multiprocessing.get_context("fork").Pool(1) as pool:
            pool.map(work, [100, 3000])
    """)
    assert (case["metrics"]["peak_allocated_bytes"], case["notes"]) == (3000 * MiB, [])
    assert case["metrics"]["min_headroom_bytes"] > 0
