"""A server and its load at a commit."""

import shutil
from pathlib import Path

import pytest

from tests.bisect.repos import Repo
from tests.support import harness_json, log_of, write

pytestmark = pytest.mark.slow


def test_the_commits_server_gets_a_load_that_git_does_not_track(tmp_path):
    repo, here = Repo(tmp_path / "repo"), Path(__file__).parent
    commit = repo.commit({"toy_server.py": (here / "toy_server.py").read_text()})
    write(repo.path / "toy_server.py", "raise SystemExit('the work tree was run')")
    shutil.copy(here / "toy_load.py", repo.path)
    matrix = """
        workload:
          kind: command
          run: "{python} toy_server.py {port} plain"
          ready: "http://127.0.0.1:{port}/health"
          load: "{python} toy_load.py {port} 1 1"
        """
    write(repo.path / "m.yaml", matrix)
    options = ["--repo", ".", "--rev", commit, "--emulate", "1xL4"]
    run = harness_json("run", "m.yaml", *options, cwd=repo.path)
    [case] = run["cases"]
    assert (case["status"], log_of(run, case, "command")) == ("pass", "load 1\n")
