"""Plays the generated workflow on this machine, with no GitHub and no GPU.

A small repository gets three runs. A push to main leaves a baseline. A fork's pull request has
three commits, of which one doubles a buffer: its gate turns red and annotates the line. The bisect
that its summary offers then names the commit.

    python examples/github/play.py [FOLDER] [--install SOURCE]
"""

import argparse
import html
import re
import shlex
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

sys.path.insert(0, str(Path(__file__).absolute().parents[2]))
from examples.ci_history import add_regression, commit, start_main
from examples.github.runner import WORKFLOW, WorkflowRun
from examples.github.service import GitHub

HARNESS = str(Path(sys.executable).with_name("vram-harness"))


def add_workflow(repository, *options):
    command = [HARNESS, "pipeline", "memory.yaml", "--ci", "github", *options]
    workflow = subprocess.check_output(command, cwd=repository, encoding="utf-8")
    commit(repository, "Gate on GPU memory", WORKFLOW, workflow)


def offered_inputs(summary):
    """Those of the `gh workflow run` command in it."""
    flags = re.search(r"<code>gh workflow run .*? (-f .*?)</code>", summary)
    words = shlex.split(html.unescape(flags[1])) if flags else []
    return dict(word.split("=", 1) for word in words[1::2])


def show(run):
    print(f"\n=== {run.context['event_name']}: {run.conclusion}\n")
    print(*run.summaries.values(), sep="\n")
    for level, properties, message in run.commands:
        place = f" {properties['file']}:{properties['line']}" if "file" in properties else ""
        print(f"[{level}{place}] {message}")
    for name, job in run.results.items():
        print(f"{name}: {job['result']}")
    for artifact in run.github.artifacts_of(run.id):
        print(run.github.file_of(artifact))


def main(home, install):
    with closing(GitHub(home)) as github:
        start_main(github.origin)
        source = ["--install", install] if install else ["--harness", HARNESS]
        add_workflow(github.origin, "--on", "emulated", *source)
        add_regression(github.origin)
        push = WorkflowRun(github, "push", "main").play()
        request = WorkflowRun(github, "pull_request", "precision", fork=True).play()
        runs = [push, request]
        if inputs := offered_inputs(request.summaries.get("vram-gate", "")):
            runs.append(WorkflowRun(github, "workflow_dispatch", "main", inputs).play())
        for run in runs:
            show(run)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--install", help="have each job install the harness from here")
    given = parser.parse_args()
    main((given.folder or Path(tempfile.mkdtemp(prefix="vram-stage-"))).absolute(), given.install)
