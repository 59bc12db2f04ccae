"""Every call that is made to `buildkite-agent`."""

import subprocess
from pathlib import Path

from harness.errors import BadInput, MachineFault
from harness.text import decode


def remember(key: str, value: str) -> None:
    """For the later steps of this build."""
    _call("meta-data", "set", key, stdin=value)


def recall(key: str) -> str:
    """What an earlier step remembered, or empty text."""
    return _call("meta-data", "get", key, "--default", "").strip()


def download(pattern: str, into: Path, build: str | None = None) -> list[Path]:
    """No match is an answer, and so is told apart from a download that failed."""
    scope = ["--build", build] if build else []
    if not _call("artifact", "search", pattern, "--allow-empty-results", *scope).strip():
        return []
    into.mkdir(parents=True, exist_ok=True)
    _call("artifact", "download", pattern, str(into), *scope)
    return sorted(into.glob(pattern))


def annotate(context: str, style: str, body: str) -> None:
    _call("annotate", "--context", context, "--style", style, stdin=body)


def add_steps(pipeline: str) -> None:
    _call("pipeline", "upload", stdin=pipeline)


def _call(*arguments: str, stdin: str = "") -> str:
    try:
        done = subprocess.run(
            ["buildkite-agent", *arguments],
            input=stdin.encode(errors="replace"),
            stdout=subprocess.PIPE,
        )
    except FileNotFoundError as error:
        raise BadInput(
            "buildkite-agent is not on PATH. This command is for Buildkite jobs; with the Docker "
            "plugin, set mount-buildkite-agent: true."
        ) from error
    if done.returncode:
        raise MachineFault(
            f"buildkite-agent {' '.join(arguments)} exited with {done.returncode}; retry the job"
        )
    return decode(done.stdout)
