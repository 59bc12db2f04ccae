from harness.matrix import load_matrix
from harness.workloads import vllm
from harness.workloads.launch import Cached
from tests.support import write


def test_kernels_may_be_fetched_and_outlast_a_case(tmp_path, monkeypatch):
    monkeypatch.delenv("DG_JIT_CACHE_DIR", raising=False)
    text = "{workload: {kind: vllm}, params: {model: llama-3.2-1b}}"
    [case] = load_matrix(write(tmp_path / "m.yaml", text)).cases
    variables = vllm.environment(case)
    assert "FLASHINFER_NO_DOWNLOAD" not in variables
    assert variables["DG_JIT_CACHE_DIR"] == Cached("deep_gemm")
