"""Text for a workflow file, in which `${{` starts an expression wherever it stands."""

import shlex
from collections.abc import Sequence
from typing import Any

JobStep = dict[str, Any]

#: By commit, since a tag can be moved.
_ACTIONS = {
    "checkout": ("3d3c42e5aac5ba805825da76410c181273ba90b1", "v7.0.1"),
    "cache": ("27d5ce7f107fe9357f9df03efb73ab90386fccae", "v5.0.5"),
    "upload-artifact": ("bbbca2ddaa5d8feaa63e36b76fdaad77386f024f", "v7.0.0"),
    "download-artifact": ("3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c", "v8.0.1"),
}


def expression(code: str) -> str:
    return "${{ " + code + " }}"


def literal(text: str) -> str:
    """A value that is this text once its expressions are evaluated."""
    return text.replace("${{", expression("'$'") + "{{")


def shell_literal(words: Sequence[str]) -> str:
    """A command with no expression in it, which gives the program exactly these words."""
    return shlex.join(words).replace("${{", "$''{{")


def action(name: str, inputs: dict[str, Any], condition: str | None = None) -> JobStep:
    """A step that uses one of GitHub's own actions."""
    commit, _ = _ACTIONS[name.partition("/")[0]]
    step = {"uses": f"actions/{name}@{commit}", "with": inputs}
    return ({"if": condition} if condition else {}) | step


def with_versions(workflow: str) -> str:
    """Names each pinned commit's release in a comment, which Dependabot keeps up to date."""
    for commit, version in _ACTIONS.values():
        workflow = workflow.replace(f"@{commit}\n", f"@{commit} # {version}\n")
    return workflow
