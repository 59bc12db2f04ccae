"""What the runner tells a step, and what a step tells it: workflow commands, outputs, a summary."""

import json
import os
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from harness.errors import BadInput, HarnessError

#: The runner drops a summary over 1 MiB, which it measures after masking secrets.
SUMMARY_BYTES = 1000 << 10


def variable(name: str) -> str:
    if not os.environ.get(name):
        raise BadInput(
            f"{name} is not set. This command is for the workflow from `pipeline --ci github`."
        )
    return os.environ[name]


@dataclass(frozen=True)
class Trigger:
    """The event that started the workflow."""

    name: str
    payload: dict[str, Any]

    @classmethod
    def read(cls) -> "Trigger":
        payload = json.loads(Path(variable("GITHUB_EVENT_PATH")).read_bytes())
        return cls(variable("GITHUB_EVENT_NAME"), payload)

    @property
    def is_from_fork(self) -> bool:
        if not (request := self.payload.get("pull_request")):
            return False
        # A fork that has been deleted is null.
        return (request["head"]["repo"] or {}).get("full_name") != variable("GITHUB_REPOSITORY")


@dataclass(frozen=True)
class Annotation:
    level: Literal["error", "warning", "notice"]
    title: str
    message: str
    #: In the repository.
    file: str | None = None
    line: int | None = None

    def command(self) -> str:
        properties = {"file": self.file, "line": self.line, "title": self.title[:255]}
        listed = ",".join(f"{k}={_escaped(str(v), ':,')}" for k, v in properties.items() if v)
        return f"::{self.level} {listed}::{_escaped(self.message[:4000])}"


@contextmanager
def commands_stopped() -> Iterator[list[Annotation]]:
    """Meanwhile the runner takes no line of the log for a command, whoever prints it.

    The annotations that are added to the list are sent at the end.
    """
    annotations: list[Annotation] = []
    token = _stop()
    try:
        yield annotations
    except HarnessError as error:
        annotations.append(Annotation("error", "GPU memory", str(error)))
        raise
    finally:
        print(f"\n::{token}::", *(each.command() for each in annotations), sep="\n", flush=True)
        _stop()  # For an error's message, which is yet to be printed.


def set_output(name: str, value: str) -> None:
    """For our own words, which have no line break."""
    _append("GITHUB_OUTPUT", f"{name}={value}\n")


def add_summary(markdown: str) -> None:
    _append("GITHUB_STEP_SUMMARY", markdown)


def artifacts_url() -> str:
    names = ("GITHUB_SERVER_URL", "GITHUB_REPOSITORY", "GITHUB_RUN_ID")
    return "{}/{}/actions/runs/{}#artifacts".format(*map(variable, names))


def _stop() -> str:
    """The runner reads stdout and stderr in no fixed order, so the workflow joins them."""
    token = secrets.token_hex(16)
    sys.stderr.flush()
    print(f"::stop-commands::{token}", flush=True)
    return token


def _append(name: str, text: str) -> None:
    with open(variable(name), "a", encoding="utf-8", errors="replace") as file:
        file.write(text)


def _escaped(text: str, also: str = "") -> str:
    return "".join(f"%{ord(c):02X}" if c in f"%\r\n{also}" else c for c in text)
