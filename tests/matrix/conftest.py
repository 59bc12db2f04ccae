import textwrap

import pytest

from harness.errors import BadInput
from harness.matrix import load_matrix

EXAMPLE = """\
name: dp-cuda-graphs
emulate: 4xL4
workload:
  kind: vllm
  requires: [vllm==0.19.0]
  env: {NOTE: café}
params:
  model: powermoe-3b
  gpu_memory_utilization: 0.9
matrix:
  dp: [1, 2, 4]
  tp: [1, 2]
  cuda_graph_sizes: [eager, "1,2,4,8,16,...,512", [1, 8, 64]]
exclude: [{dp: 4, tp: 2}]
include: [{dp: 2, tp: 2, cuda_graph_sizes: "1,2,4,8,16,...,496"}]
expect:
  - {when: {dp: 4, cuda_graph_sizes: "1,2,4,8,16,...,512", gpu: L4}, status: oom}
budgets:
  graph_bytes: {max: 2 GiB}
  min_headroom_bytes: {min: 512 MiB}
timeout: 10m
"""


@pytest.fixture(scope="session")
def example():
    return EXAMPLE


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("été 2025 {x}")


@pytest.fixture(scope="module")
def load(folder):
    """Loads text or bytes as `m.yaml`, with any further arguments as `--set` texts."""

    def load(content, *overrides):
        path = folder / "m.yaml"
        data = content if isinstance(content, bytes) else textwrap.dedent(content).encode()
        path.write_bytes(data)
        return load_matrix(path, overrides)

    return load


@pytest.fixture(scope="module")
def refusal(load, folder):
    """The message that loading gives, without the folder."""

    def refusal(content, *overrides):
        with pytest.raises(BadInput) as error:
            load(content, *overrides)
        return str(error.value).replace(f"{folder}/", "")

    return refusal
