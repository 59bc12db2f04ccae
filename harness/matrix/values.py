"""Readers for single values. Each takes text or a Python value, and raises `ValueError`."""

import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from harness import units
from harness.matrix.location import Text, suggest

_NUMBER = re.compile(r"[+-]?(\d{1,20}(_\d{3}){0,6}(\.\d{0,30})?|\.\d{1,30})(e[+-]?\d\d?)?", re.I)
# Short enough that a commit hash such as 1234e56 is not one.
_SCIENTIFIC = re.compile(r"-?\d{1,3}(\.\d+)?e[+-]?\d\d?|-?\d{1,3}(_\d{3})+", re.I)
_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def text(value: object) -> str:
    # To YAML, an unquoted {python} is a mapping with one empty key.
    if isinstance(value, Mapping) and list(value.values()) == [None]:
        return f"{{{next(iter(value))}}}"
    if isinstance(value, Mapping):
        raise ValueError("expected text, not a mapping; put quotes around text that has `: `")
    if isinstance(value, list | tuple):
        raise ValueError("expected one value, not a list")
    if value is None:
        raise ValueError('a value is missing; write "" for empty text')
    if "\0" in str(value):
        raise ValueError("text cannot hold a NUL character; remove it")
    return str(value)


def whole(value: object, least: int = 1) -> int:
    written = text(value)
    number = decimal(written)
    if number is None or number != number.to_integral_value():
        hint = "; a list is written [1, 2], and a thousand 1000" if "," in written else ""
        raise ValueError(f"{written!r} is not a whole number{hint}")
    if number < least:
        raise ValueError(f"{written} is too small; the least is {least}")
    return int(number)


def count(value: object) -> int:
    return whole(value, least=0)


def fraction(value: object) -> float:
    written = text(value).strip()
    number = decimal(written.removesuffix("%"))
    if number is not None and written.endswith("%"):
        number /= 100
    if number is None or not 0 < number <= 1:
        raise ValueError(f"{written!r} is not above 0 and at most 1; write one such as 0.9 or 90%")
    return float(number)


def sleep_level(value: object) -> int:
    if (level := count(value)) > 2:
        raise ValueError("the level is 1 or 2, or 0 for no sleep")
    return level


def non_negative(value: object) -> float:
    number = decimal(text(value))
    if number is None or number < 0:
        raise ValueError(f"{text(value)!r} is not a number from 0 up, such as 0.8")
    return float(number)


def flag(value: object) -> bool:
    written = text(value)
    answer = (_FLAGS | {"1": True, "0": False}).get(written.strip().lower())
    if answer is None:
        raise ValueError(f"{written!r} is neither true nor false")
    return answer


def size(value: object) -> int:
    return units.parse_size(_short(value))


def duration(value: object) -> float:
    seconds = units.parse_duration(_short(value))
    if seconds <= 0:
        raise ValueError("it must be longer than zero, such as 90s or 20m")
    return seconds


def choice(value: object, choices: tuple[str, ...]) -> str:
    written = text(value)
    word = written.strip().lower().replace("-", "_")
    if word not in choices:
        raise ValueError(f"{written!r} is not known. {suggest(word, choices)}")
    return word


def function(value: object) -> str:
    """A Python function, as an entry point names it."""
    module, _, name = (part.strip() for part in text(value).partition(":"))
    if module.endswith(".py"):
        raise ValueError(f"name a module, not a file: a script's own function is __main__:{name}")
    if not all(part.isidentifier() for part in f"{module}.{name}".split(".")):
        raise ValueError("expected MODULE:FUNCTION, such as __main__:handle or app.llm:Engine.step")
    return f"{module}:{name}"


def free(value: object) -> Any:
    """A value that we only pass on. It becomes a number only where no spelling is lost."""
    if isinstance(value, list | tuple):
        return [free(item) for item in value]
    if isinstance(value, Mapping):
        return {str(key): free(item) for key, item in value.items()}
    if not isinstance(value, Text) or value.quoted:
        return text(value) if isinstance(value, str) else value
    if value in ("true", "false"):
        return value == "true"
    number = decimal(value)
    if number is not None:
        if _SCIENTIFIC.fullmatch(value) and abs(number) < 2**53:
            return int(number) if number == number.to_integral_value() else float(number)
        for candidate in (int(number), float(number)):
            if str(candidate) == value:
                return candidate
    return text(value)


def argument(value: object) -> Any:
    """A value for a Python API, where the text "False" would be true and "0.90" no number."""
    if isinstance(value, list | tuple):
        return [argument(item) for item in value]
    if isinstance(value, Mapping):
        return {str(key): argument(item) for key, item in value.items()}
    if isinstance(value, Text) and not value.quoted:
        if value.lower() in _FLAGS:
            return _FLAGS[value.lower()]
        if "." in value and (number := decimal(value)) is not None and "e" not in value.lower():
            return float(number)
    return free(value)


def decimal(written: str) -> Decimal | None:
    written = written.strip()
    return Decimal(written) if _NUMBER.fullmatch(written) else None


def _short(value: object) -> str:
    written = text(value)
    if len(written) > 64:
        raise ValueError(f"{written[:20]!r}... is too long for a quantity")
    return written
