"""A recorded matrix holds what the program chose. A stand-in plays vLLM's argument handling."""

import sys
from pathlib import Path

import pytest

from harness.matrix import load_matrix
from tests.support import ROOT, harness_json, write

pytestmark = pytest.mark.slow

ARGUMENTS = """
import dataclasses, enum, os
from types import SimpleNamespace as Fields
import vllm.envs

UsageContext = enum.Enum("UsageContext", "LLM_CLASS OPENAI_API_SERVER")

@dataclasses.dataclass
class CompilationConfig:
    cudagraph_capture_sizes: list = None
    max_cudagraph_capture_size: int = None

@dataclasses.dataclass
class EngineArgs:
    model: str = os.environ["MODEL"]
    dtype: str = "auto"
    enforce_eager: bool = False
    gpu_memory_utilization: float = 0.9
    max_num_seqs: int = None
    max_model_len: int = None
    max_num_batched_tokens: int = None
    compilation_config: CompilationConfig = dataclasses.field(default_factory=CompilationConfig)

    def create_engine_config(self, usage_context=None):
        os.environ["VLLM_USE_V1"] = "1"
        self.max_num_seqs = self.max_num_seqs or 256
        self.max_num_batched_tokens = self.max_num_batched_tokens or 2048
        sizes = dict.fromkeys(["data_parallel_size", "tensor_parallel_size"], 1)
        return Fields(
            model_config=Fields(**vars(self) | {"dtype": "torch.bfloat16", "max_model_len": 512}),
            parallel_config=Fields(**sizes, pipeline_parallel_size=1, enable_expert_parallel=False),
            compilation_config=CompilationConfig([1, 2, 4]),
            cache_config=self,
            scheduler_config=self,
        )
"""
VARIABLES = "USE_V1 USE_FLASHINFER_SAMPLER USE_DEEP_GEMM API_KEY HOST_IP CACHE_ROOT"


@pytest.fixture
def record(tmp_path):
    """Returns each saved matrix's case and text, in the order of the program's engines."""
    write(tmp_path / "vllm/__init__.py", "__version__ = '9.0'")
    names = [f"VLLM_{name}" for name in VARIABLES.split()]
    write(tmp_path / "vllm/envs.py", f"environment_variables = {names}")
    write(tmp_path / "vllm/engine/arg_utils.py", ARGUMENTS)

    def run(*lines, **env):
        program = "\n".join(["from vllm.engine.arg_utils import *", *lines])
        command = ["--emulate", "1xL4", "--", sys.executable, "-c", program]
        model = str(ROOT / "harness/models/shapes/tiny")
        folder = Path(harness_json("record", *command, cwd=tmp_path, MODEL=model, **env)["run_dir"])
        files = sorted(folder.glob("matrix*.yaml"))
        return [(load_matrix(file).cases[0], file.read_text()) for file in files]

    return run


def chosen(case):
    return {name: value for name, value in case.params.items() if name != "model"}


def test_a_server_keeps_its_own_defaults_and_not_one_cards(record):
    [(case, text)] = record(
        "os.environ.update(VLLM_USE_DEEP_GEMM='0', VLLM_API_KEY='s3cret')",
        "EngineArgs(max_num_seqs=8).create_engine_config(UsageContext.OPENAI_API_SERVER)",
    )
    assert chosen(case) == {"max_num_seqs": 8, "engine_args.usage_context": "OPENAI_API_SERVER"}
    assert case.workload.env == {"VLLM_USE_DEEP_GEMM": "0"}
    assert "#   max_num_batched_tokens: 2048\n" in text
    assert "#   cuda_graph_sizes: 1,2,4\n" in text


def test_what_the_user_chose_is_kept_under_the_matrixs_names(record):
    engines = [
        "dtype='half', max_model_len=-1, enforce_eager=True",
        "compilation_config=CompilationConfig([8, 1])",
        "compilation_config=CompilationConfig(None, 64), gpu_memory_utilization=0.5",
    ]
    lines = [f"EngineArgs({each}).create_engine_config(UsageContext.LLM_CLASS)" for each in engines]
    eager, listed, capped = (case for case, _ in record(*lines, VLLM_USE_FLASHINFER_SAMPLER="0"))
    assert (eager.graph_sizes, eager.params["dtype"]) == ([], "float16")
    assert eager.params["engine_args.max_model_len"] == -1
    assert (list(chosen(listed)), listed.graph_sizes) == (["cuda_graph_sizes"], [1, 8])
    assert chosen(capped) == {"max_cuda_graph_size": 64, "gpu_memory_utilization": 0.5}
    assert eager.workload.env == {"VLLM_USE_FLASHINFER_SAMPLER": "0"}
