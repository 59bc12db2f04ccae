"""The recipe for any CI, run as the manual gives it."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from examples.ci_history import MATRIX, add_regression, git, start_main
from tests.support import ROOT, environ

[SCRIPT] = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/how-to/other-ci.md").read_text(), re.S)


def play(home, matrix=MATRIX):
    start_main(home / "origin", matrix)
    add_regression(home / "origin")
    git(home, "clone", "origin", "clone")
    env = environ(PATH=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", CI="true")
    command = ["sh", "-c", SCRIPT]
    return subprocess.run(command, cwd=home / "clone", env=env, capture_output=True, text=True)


@pytest.mark.slow
@pytest.mark.sampled(0)
def test_a_regression_is_red_with_its_line_and_reports(tmp_path):
    assert len(SCRIPT.splitlines()) <= 10
    done = play(tmp_path)
    assert done.returncode == 1 and "job.py:6" in done.stdout, done.stdout + done.stderr
    assert "<failure" in (tmp_path / "clone/vram-runs/junit.xml").read_text()
    assert (tmp_path / "clone/vram-runs/report.html").is_file()


def test_what_is_no_finding_keeps_its_exit_code(tmp_path):
    done = play(tmp_path, f"{MATRIX}budget: none\n")
    assert done.returncode == 2 and "budget" in done.stderr, done.stdout + done.stderr
