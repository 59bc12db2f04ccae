"""Runs whose cases each have their own box."""

import subprocess
import sys

import pytest

from harness import compare_runs
from harness.results.folder import open_run
from tests.support import environ, harness_json, write

pytestmark = pytest.mark.slow

#: Needs no PyTorch, which would take most of these tests' time.
JOB = """
    import ctypes, sys
    size = ctypes.c_size_t(int(sys.argv[1]) << 30)
    if ctypes.CDLL(None).cudaMalloc(ctypes.byref(ctypes.c_void_p()), size):
        sys.exit("torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 1.00 GiB")
"""
MATRIX = """
    workload: {kind: command, run: ["{python}", job.py, "{gib}"]}
    params: {gib: 20}
    matrix: {box: [2x./big.yaml, 1xT4]}
    expect: [{when: {gpu: T4}, status: oom}]
    boundaries: [{param: gib, between: [14, 15], when: {box: 1xT4}}]
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("boxes")
    write(folder / "m" / "job.py", JOB)
    write(folder / "m" / "big.yaml", "extends: H100")
    write(folder / "m" / "m.yaml", MATRIX)
    return folder


@pytest.fixture(scope="module")
def first(project):
    """CI forbids emulation unasked, and `box` asks."""
    harness_json("run", "m/m.yaml", "--out", "run", cwd=project, CI="true")
    return open_run(project / "run")


def test_each_case_and_search_runs_on_its_own_box(first):
    assert (first.emulated, first.box) == (True, "2xbig, 1xT4")
    assert [(c.environment.box, c.environment.gpu, c.status) for c in first.cases] == [
        ("2x./big.yaml", "NVIDIA H100 80GB HBM3", "pass"),
        ("1xT4", "Tesla T4", "oom"),
    ]
    [search] = first.searches
    assert (search.case, search.boundaries[0].last_pass) == ("box=1xT4", 14)


def test_a_case_is_compared_only_with_the_same_boxs(first):
    new = first.model_copy(deep=True)
    assert compare_runs(first, new).cases[1].verdict == "same"
    new.cases[1].environment.box = "4xT4"
    part = compare_runs(first, new).cases[1]
    assert (part.verdict, part.notes) == ("unknown", ["The runs differ: box 1xT4 against 4xT4."])


def test_resuming_runs_only_the_box_that_changed(project, first):
    write(project / "m" / "big.yaml", "{extends: H100, name: small, memory: {total: 10 GiB}}")
    options = ["--emulate", "1xH200", "--resume", "--out", "run"]
    changed, kept = harness_json("run", "m/m.yaml", *options, cwd=project, code=1)["cases"]
    assert (changed["status"], changed["environment"]["profile"]) == ("oom", "small")
    assert kept == first.cases[1].model_dump()


def test_pytest_runs_a_case_on_its_box_or_not_at_all(tmp_path):
    write(
        tmp_path / "m.yaml",
        "{workload: {kind: reference}, params: {model: tiny, cuda_graph_sizes: 1, box: 1xB200}}",
    )
    write(
        tmp_path / "test_it.py",
        """
        import pytest
        def test_own(vram):
            result = vram.check(vram.case("m.yaml", gpu_memory_utilization=0.02))
            assert (result.environment.gpu, result.profile_checked) == ("NVIDIA B200", False)
            assert result.ranks[0].graphs and result.ranks[0].engine_figures["max_model_len"]
        @pytest.mark.vram(box="1xL4")
        def test_tied(vram):
            with pytest.raises(pytest.fail.Exception, match="ties it to other GPUs"):
                vram.run(vram.case("m.yaml"))
        """,
    )
    command = [sys.executable, "-m", "pytest", "test_it.py", "--vram-emulate", "1xH200"]
    done = subprocess.run(command, cwd=tmp_path, env=environ(), capture_output=True, text=True)
    assert "2 passed" in done.stdout, done.stdout + done.stderr
