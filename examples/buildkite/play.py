"""Plays the whole Buildkite stage on this machine, with no Buildkite and no GPU.

A small repository gets two builds. Main's leaves a baseline. A pull request's has three commits, of
which one doubles a buffer: its gate turns red, and the bisect that it offers names the commit.

    python examples/buildkite/play.py [FOLDER]
"""

import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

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


class Build:
    """Runs the uploaded steps in order, as one agent would, and presses every button."""

    def __init__(self, home, name, branch):
        self.folder = home / "builds" / name
        self.checkout = home / "checkout"
        self.outcomes = {}
        tools = [Path(__file__).absolute().parent, Path(sys.executable).parent, os.environ["PATH"]]
        self.env = {k: v for k, v in os.environ.items() if not k.startswith("BUILDKITE")} | {
            "PATH": os.pathsep.join(map(str, tools)),
            "CI": "true",
            "STAND_IN_BUILDS": str(self.folder.parent),
            "BUILDKITE_BUILD_ID": name,
            "BUILDKITE_PIPELINE_DEFAULT_BRANCH": "main",
            "BUILDKITE_PULL_REQUEST": "false" if branch == "main" else "1",
        }
        git(self.checkout, "fetch", "origin", branch)
        git(self.checkout, "checkout", "--detach", "FETCH_HEAD")

    def play(self, first_command):
        if self._shell(first_command):
            sys.exit("The pipeline could not be uploaded.")
        number = 0
        while (upload := self.folder / "uploads" / f"{number}.yml").exists():
            for step in yaml.safe_load(upload.read_text(encoding="utf-8"))["steps"]:
                print(f"\n--- {step.get('label') or step['block']}", flush=True)
                if "commands" in step:
                    jobs = [self._job(step, job) for job in range(step.get("parallelism", 1))]
                    self.outcomes[step["key"]] = " ".join(jobs)
            number += 1
        return self

    def _job(self, step, job):
        git(self.checkout, "clean", "-ffxd")
        parallel = {"BUILDKITE_PARALLEL_JOB": str(job)}
        parallel["BUILDKITE_PARALLEL_JOB_COUNT"] = str(step.get("parallelism"))
        code = self._shell("\n".join(step["commands"]), parallel if "parallelism" in step else {})
        for pattern in step["artifact_paths"]:
            self._shell(f"buildkite-agent artifact upload {shlex.quote(pattern)}")
        if {"exit_status": code} in step["soft_fail"]:
            return "soft-failed"
        return "failed" if code else "passed"

    def _shell(self, script, env=None):
        command = ["bash", "-e", "-o", "pipefail", "-c", script]
        return subprocess.run(command, cwd=self.checkout, env=self.env | (env or {})).returncode


def git(folder, *arguments):
    identity = ["-c", "user.name=Example", "-c", "user.email=example@example.com"]
    env = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
    subprocess.run(
        ["git", *identity, *arguments], cwd=folder, env=env, check=True, capture_output=True
    )


def make_history(repository):
    def commit(subject, name, text):
        (repository / name).write_text(text)
        git(repository, "add", ".")
        git(repository, "commit", "-m", subject)

    repository.mkdir(parents=True)
    git(repository, "init", "--initial-branch", "main")
    (repository / "memory.yaml").write_text(MATRIX)
    commit("Add the job", "job.py", JOB.format(dtype="float16"))
    git(repository, "checkout", "-b", "precision")
    commit("Describe the job", "README.md", "A job.\n")
    commit("Keep logits in float32", "job.py", JOB.format(dtype="float32"))
    commit("Mention the precision", "README.md", "A job, with logits in float32.\n")


def main(home):
    make_history(home / "origin")
    git(home, "clone", "origin", "checkout")
    generate = ["vram-harness", "pipeline", "memory.yaml", "--on", "emulated"]
    upload = shlex.join([*generate, "--store", str(home / "store")])
    upload += " | buildkite-agent pipeline upload"
    builds = [
        Build(home, name, branch).play(upload)
        for name, branch in (("main", "main"), ("pull-request", "precision"))
    ]
    for build in builds:
        print(f"\n=== {build.folder}")
        for file in sorted(build.folder.glob("annotations/*.md"), key=lambda file: file.stem):
            print(f"\n[{file.with_suffix('.style').read_text()}]\n{file.read_text('utf-8')}")
        for key, outcome in build.outcomes.items():
            print(f"{key}: {outcome}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if sys.argv[1:] else tempfile.mkdtemp(prefix="vram-stage-")).absolute())
