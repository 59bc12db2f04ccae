"""A project with a `harness` of its own."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT, environ, write

pytestmark = pytest.mark.slow

BIN = Path(sys.executable).parent
USES_ITS_OWN = "import {name}\ndef test_it(): assert {name}.OWNER == 'project'"


def call(*command, cwd, code=0, after=()):
    env = environ(PYTHONPATH=os.pathsep.join(map(str, [ROOT, *after])))
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=200)
    assert done.returncode == code, done.stdout + done.stderr
    return done


@pytest.mark.parametrize(
    ("file", "name", "pytest_command"),
    [
        ("harness.py", "harness", [sys.executable, "-m", "pytest"]),
        ("tests/harness/__init__.py", "harness", [BIN / "pytest"]),
        ("tests/harness/tools.py", "harness.tools", [BIN / "pytest"]),
        # Later on the path than ours, as an editable install is.
        ("src/harness/__init__.py", "harness", [BIN / "pytest"]),
    ],
)
def test_its_tests_run_as_before(file, name, pytest_command, tmp_path):
    write(tmp_path / file, "OWNER = 'project'")
    write(tmp_path / "tests/test_it.py", USES_ITS_OWN.format(name=name))
    assert "1 passed" in call(*pytest_command, cwd=tmp_path, after=[tmp_path / "src"]).stdout


def test_the_plugin_says_why_it_cannot_run_and_the_command_can(tmp_path):
    write(tmp_path / "harness.py", "OWNER = 'project'")
    write(tmp_path / "job.py", "import harness; assert harness.OWNER == 'project'")
    write(tmp_path / "m.yaml", "workload: {kind: command, run: '{python} job.py'}")
    write(tmp_path / "test_it.py", "def test_it(vram): pass")
    pytest_command = [sys.executable, "-m", "pytest"]

    assert (
        "has its own `harness` module"
        in call(*pytest_command, "m.yaml", cwd=tmp_path, code=2).stdout
    )
    assert "has its own `harness` module" in call(*pytest_command, cwd=tmp_path, code=1).stdout
    done = call(BIN / "vram-harness", "run", "m.yaml", "--emulate", "1xL4", "--json", cwd=tmp_path)
    assert [case["status"] for case in json.loads(done.stdout)["cases"]] == ["pass"]
