import os

import pytest

from tests.support import ROOT, write

MATRIX = """\
name: job
emulate: 4xL4
workload: {kind: command, run: [echo, "{n}"], launch: once}
matrix: {n: [1, 2, 3], gpus: [1, 2, 4]}
timeout: 10m
"""


@pytest.fixture
def build(tmp_path, monkeypatch):
    """The folder of a build on the stand-in agent. The checkout, with job.yaml, is current."""
    for name in [name for name in os.environ if name.startswith("BUILDKITE")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PATH", str(ROOT / "examples/buildkite"), prepend=os.pathsep)
    monkeypatch.setenv("STAND_IN_BUILDS", str(tmp_path / "builds"))
    monkeypatch.setenv("BUILDKITE_BUILD_ID", "this")
    monkeypatch.chdir(write(tmp_path / "checkout/job.yaml", MATRIX).parent)
    return tmp_path / "builds/this"
