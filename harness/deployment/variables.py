"""Follows a script's variables up to the server's command. It tests no condition."""

import re

from harness.deployment import shell
from harness.deployment.model import holds_secret

_DEFAULTED = re.compile(r"\$\{(\w+):?=[^}]*\}")


def variables_at(earlier: list[list[str]], lead: list[str]) -> dict[str, str]:
    """Those of the shell, of `export` and `env`, and of a container's `-e`.

    `lead` is the server's command, up to its arguments. A variable that a branch or a loop may
    have set stands for itself, as `$NAME`, so that no value is guessed.
    """
    variables: dict[str, str] = {}
    blocks: list[set[str]] = []
    after_test = False
    for words in (*earlier, lead):
        first = next((word for word in words if word not in ("then", "do")), "")
        unsure: set[str] = set()
        if blocks and first in ("else", "elif", "fi", "esac", "done"):
            variables |= {name: f"${name}" for name in blocks.pop()}
        if first in ("if", "else", "elif", "case", "for", "while", "until"):
            blocks.append(set())
        if first == "for":
            unsure.update(words[words.index(first) + 1 :][:1])
        changed = _assign(words, variables)
        if after_test and words is not lead:
            unsure |= changed
        variables |= {name: f"${name}" for name in unsure}
        for block in blocks:
            block |= changed
        is_test = first == "test" or words[-1] in ("]", "]]")
        after_test = is_test and first not in ("if", "elif", "while", "until")
    return variables


def public(variables: dict[str, str]) -> dict[str, str]:
    """Those that may be filled in, since they hold no secret."""
    return {name: value for name, value in variables.items() if not holds_secret(name, value)}


def _assign(words: list[str], variables: dict[str, str]) -> set[str]:
    """Applies one command, and returns the names that it changed."""
    if words[0] == "unset":
        return {name for name in words[1:] if variables.pop(name, None) is not None}
    changed = set()
    for word in words:
        if match := shell.ASSIGNMENT.fullmatch(re.sub(r"^(--env=|-e=?)", "", word)):
            name, appends, value = match.groups()
            if value.startswith("="):  # As in vllm==0.19.0.
                continue
            start = variables.get(name, "") if appends else ""
            variables[name] = start + shell.expand(value, public(variables))
            changed.add(name)
        elif (match := _DEFAULTED.fullmatch(word)) and not variables.get(match[1]):
            variables[match[1]] = shell.expand(word, public(variables))
            changed.add(match[1])
    return changed
