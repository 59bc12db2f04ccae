import sys
from contextlib import closing

import pytest

from benchmarks.programs.launcher import Launcher
from tests.support import harness_json, torch_script


@pytest.fixture(scope="session")
def record(one_gpu, tmp_path_factory):
    """Records a script, and returns its case."""

    def run(body, code=0, modelled=True, **env):
        folder = tmp_path_factory.mktemp("record")
        script = torch_script(folder / "job.py", body)
        command = [*one_gpu, "--", sys.executable, script]
        [case] = harness_json("record", *command, cwd=folder, code=code, **env)["cases"]
        assert case["emulated"] == ("--emulate" in one_gpu)
        assert not (modelled and case["unknown_calls"])
        return case

    return run


@pytest.fixture(scope="session")
def launcher(tmp_path_factory):
    """Starts programs on an emulated GPU without importing PyTorch for each."""
    with closing(Launcher(tmp_path_factory.mktemp("programs"))) as launcher:
        yield launcher
