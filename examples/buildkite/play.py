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

sys.path.insert(0, str(Path(__file__).absolute().parents[2]))
from examples.ci_history import add_regression, git, start_main


class Build:
    """Runs the uploaded steps in order, as one agent would, and takes up the offer of a bisect."""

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
            "BUILDKITE_BRANCH": branch,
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
                print(f"\n--- {step['label']}", flush=True)
                jobs = [self._job(step, job) for job in range(step.get("parallelism", 1))]
                if step["key"].endswith("-offer"):
                    jobs = [self._job(step, 0, retries=1)]
                self.outcomes[step["key"]] = " ".join(jobs)
            number += 1
        return self

    def _job(self, step, job, retries=0):
        git(self.checkout, "clean", "-ffxd")
        env = {"BUILDKITE_RETRY_COUNT": str(retries)}
        if "parallelism" in step:
            env["BUILDKITE_PARALLEL_JOB"] = str(job)
            env["BUILDKITE_PARALLEL_JOB_COUNT"] = str(step["parallelism"])
        code = self._shell("\n".join(step["commands"]), env)
        for pattern in step.get("artifact_paths", ()):
            self._shell(f"buildkite-agent artifact upload {shlex.quote(pattern)}")
        if code and (step["soft_fail"] is True or {"exit_status": code} in step["soft_fail"]):
            return "soft-failed"
        return "failed" if code else "passed"

    def _shell(self, script, env=None):
        command = ["bash", "-e", "-o", "pipefail", "-c", script]
        return subprocess.run(command, cwd=self.checkout, env=self.env | (env or {})).returncode


def main(home):
    start_main(home / "origin")
    add_regression(home / "origin")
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
