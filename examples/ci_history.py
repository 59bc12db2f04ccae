"""The small repository on which the examples in buildkite/ and github/ play their stages."""

import os
import subprocess

MATRIX = """\
name: job
emulate: 1xL4
workload: {kind: command, run: ["{python}", job.py, "{batch}"]}
matrix: {batch: [64]}
"""
JOB = """\
import sys
import torch

batch = int(sys.argv[1])
weights = torch.empty(256 << 20, dtype=torch.uint8, device="cuda")
logits = torch.empty(batch, 1 << 20, dtype=torch.{dtype}, device="cuda")
"""


def git(folder, *arguments):
    identity = ["-c", "user.name=Example", "-c", "user.email=example@example.com"]
    env = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
    command = ["git", *identity, *arguments]
    done = subprocess.run(command, cwd=folder, env=env, check=True, capture_output=True, text=True)
    return done.stdout.strip()


def commit(repository, subject, name, text):
    (repository / name).parent.mkdir(parents=True, exist_ok=True)
    (repository / name).write_text(text, encoding="utf-8")
    git(repository, "add", ".")
    git(repository, "commit", "-m", subject)


def start_main(repository, matrix=MATRIX):
    repository.mkdir(parents=True)
    git(repository, "init", "--initial-branch", "main")
    (repository / "memory.yaml").write_text(matrix, encoding="utf-8")
    commit(repository, "Add the job", "job.py", JOB.format(dtype="float16"))


def add_regression(repository, branch="precision"):
    """Three commits, of which the second doubles a buffer."""
    git(repository, "checkout", "-b", branch)
    commit(repository, "Describe the job", "README.md", "A job.\n")
    commit(repository, "Keep logits in float32", "job.py", JOB.format(dtype="float32"))
    commit(repository, "Mention the precision", "README.md", "A job, with logits in float32.\n")
