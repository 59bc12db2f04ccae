"""As much of GitHub's `${{ }}` language as the workflow uses."""

import json
import re

_TOKEN = re.compile(r"'(?:[^']|'')*'|&&|\|\||[=!]=|[\w.-]+|\S")
_EMBEDDED = re.compile(r"\$\{\{((?:'[^']*'|[^'])*?)\}\}")


def evaluate(code, contexts):
    """`contexts` also holds the functions that take no argument, such as `success`."""
    tokens = _TOKEN.findall(code)[::-1]

    def take(*wanted):
        return tokens.pop() if tokens and tokens[-1] in wanted else None

    def either():
        value = both()
        while take("||"):
            other = both()
            value = value or other
        return value

    def both():
        value = comparison()
        while take("&&"):
            other = comparison()
            value = value and other
        return value

    def comparison():
        value = operand()
        if sign := take("==", "!="):
            return (as_text(value).lower() == as_text(operand()).lower()) == (sign == "==")
        return value

    def operand():
        word = tokens.pop()
        if word == "!":
            return not operand()
        if word == "(":
            return (either(), take(")"))[0]
        if word.startswith("'"):
            return word[1:-1].replace("''", "'")
        if word.isdigit() or word in ("true", "false", "null"):
            return json.loads(word)
        if take("("):
            value = json.dumps(either(), indent=2) if word == "toJSON" else contexts[word]()
            return (value, take(")"))[0]
        root, *names = word.split(".")
        value = contexts[root]
        for name in names:
            value = value.get(name) if isinstance(value, dict) else None
        return value

    value = either()
    assert not tokens, f"cannot read {code}"
    return value


def holds(condition, contexts):
    """An `if` that names no status function implies `success()`."""
    code = _EMBEDDED.sub(r"\1", condition or "true")
    implied = re.search(r"\b(always|success)\(", code) or contexts["success"]()
    return bool(implied and evaluate(code, contexts))


def filled(value, contexts):
    """A value of the workflow, with its expressions evaluated."""
    if isinstance(value, dict):
        return {name: filled(each, contexts) for name, each in value.items()}
    if isinstance(value, list):
        return [filled(each, contexts) for each in value]
    return _EMBEDDED.sub(lambda match: as_text(evaluate(match[1], contexts)), as_text(value))


def as_text(value):
    return value if isinstance(value, str) else "" if value is None else json.dumps(value)
