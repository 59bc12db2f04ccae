import sys

from harness.matrix import load_matrix
from harness.workloads import vllm
from harness.workloads.checkout import Checkout
from harness.workloads.launch import Cached
from harness.workloads.planner import Planner
from tests.support import write


def test_kernels_may_be_fetched_and_outlast_a_case(tmp_path, monkeypatch):
    monkeypatch.delenv("DG_JIT_CACHE_DIR", raising=False)
    text = "{workload: {kind: vllm}, params: {model: llama-3.2-1b}}"
    [case] = load_matrix(write(tmp_path / "m.yaml", text)).cases
    variables = vllm.environment(case)
    assert "FLASHINFER_NO_DOWNLOAD" not in variables
    assert variables["DG_JIT_CACHE_DIR"] == Cached("deep_gemm")


def test_an_engine_finds_a_relative_pythonpath_from_the_matrix(tmp_path):
    text = f"""
        workload: {{kind: vllm, python: {sys.executable}, env: {{PYTHONPATH: "patched:/opt/x"}}}}
        params: {{model: tiny}}
    """
    [case] = load_matrix(write(tmp_path / "m.yaml", text)).cases
    launch = Planner(Checkout(tmp_path, None)).launch(case, host=None)
    assert (launch.cwd, launch.env["PYTHONPATH"]) == (None, f"{tmp_path}/patched:/opt/x")


def test_a_start_whose_lines_are_wanted_replays_no_compile(tmp_path):
    text = f"{{workload: {{kind: vllm, python: {sys.executable}}}, params: {{model: tiny}}}}"
    [case] = load_matrix(write(tmp_path / "m.yaml", text)).cases
    for stacks in (False, True):
        launch = Planner(Checkout(tmp_path, None), stacks=stacks).launch(case, host=None)
        assert ("VRAM_EMULATOR_COMPILES" in launch.env) != stacks
