"""The recipe for any CI, run as the manual gives it."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from examples.ci_history import add_regression, git, start_main
from tests.support import ROOT, environ

pytestmark = [pytest.mark.slow, pytest.mark.sampled(0)]


def test_a_regression_is_red_with_its_line_and_reports(tmp_path):
    [script] = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/how-to/other-ci.md").read_text(), re.S)
    assert len(script.splitlines()) <= 10
    start_main(tmp_path / "origin")
    add_regression(tmp_path / "origin")
    git(tmp_path, "clone", "origin", "clone")

    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    clone, env = tmp_path / "clone", environ(PATH=path, CI="true")
    done = subprocess.run(["sh", "-c", script], cwd=clone, env=env, capture_output=True, text=True)
    assert done.returncode == 1 and "job.py:6" in done.stdout, done.stdout + done.stderr
    assert "<failure" in (clone / "vram-runs/junit.xml").read_text()
    assert (clone / "vram-runs/report.html").is_file()
