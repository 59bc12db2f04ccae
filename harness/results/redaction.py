"""Keeps the environment's secrets out of run folders, which CI publishes as artifacts."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any
from urllib.parse import quote, unquote

MASK = "[REDACTED]"

# Whole words, so that MAX_NUM_BATCHED_TOKENS and TOKENIZERS_PARALLELISM are left alone.
_SECRET_NAME = re.compile(
    r"(TOKEN|SECRETS?|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|APIKEY|CONNECTION_STRING)(?![A-Z])"
    r"|(^|_)(KEY|PASS|PAT|AUTH|AUTHORIZATION|COOKIE|DSN|JWT|WEBHOOK)(?![A-Z])|_PWD$"
)
_HARMLESS_NAME = re.compile(r"_(FILE|PATH|DIR|SOCK|MODE)$|^BUILDKITE_(STEP|GROUP)_KEY$")
_URL_LOGIN = re.compile(r"://([^/\s@:]*)(?::([^/\s]*))?@")
#: Masking a shorter value, or one of these, would garble more than it hid.
_SHORTEST = 6
_SWITCHES = frozenset({"default", "disabled", "enabled", "unknown"})
#: The least that is taken for a secret when it is only one line of a value, or a URL's user.
_SHORTEST_PART = 16
#: These hold our own words. A password that happens to be one must not make a run unreadable.
_OUR_WORDS = frozenset(
    {"event", "why", "phase", "status", "expected", "kind", "evidence", "verdict", "what", "metric"}
)


class Secrets:
    def __init__(self, *environments: Mapping[str, object]) -> None:
        # Another thread may unset a variable meanwhile, as pytest does after each test.
        ours = {name: os.environ.get(name) for name in os.environ}
        values = {value for each in (ours, *environments) for value in _values(each)}
        # Twice, for an exception's repr inside a JSON string.
        spelt = {again for value in values for once in _forms(value) for again in _forms(once)}
        self._forms = sorted(map(os.fsencode, spelt), key=len, reverse=True)
        self._pattern = re.compile(b"|".join(map(re.escape, self._forms)) or b"(?!)")

    def in_bytes(self, data: bytes, keep_length: bool = False) -> bytes:
        if not self._forms:
            return data
        return self._pattern.sub(lambda m: b"*" * len(m[0]) if keep_length else MASK.encode(), data)

    def in_text(self, text: str) -> str:
        data = self.in_bytes(text.encode(errors="surrogatepass"))
        return data.decode(errors="surrogatepass")

    def in_json(self, text: str, indent: int | None = None) -> str:
        """Only strings change: a secret that is all digits may also be part of a size."""
        masked = self.in_text(text)
        if masked == text:
            return text
        try:
            document = self._in_value(json.loads(text))
        except ValueError:
            return masked
        separators = None if indent else (",", ":")
        return json.dumps(document, indent=indent, separators=separators, ensure_ascii=False)

    def settled(self, data: bytes) -> int:
        """How much of the data can be masked without seeing what follows."""
        cut = len(data)
        for form in self._forms:
            start = data.find(form[:1], max(len(data) - len(form) + 1, 0))
            while 0 <= start < cut and not form.startswith(data[start:]):
                start = data.find(form[:1], start + 1)
            cut = start if 0 <= start < cut else cut
        if cut == len(data):
            return cut
        across = (m.start() for m in self._pattern.finditer(data) if m.start() < cut < m.end())
        return next(across, cut)

    def _in_value(self, value: Any, key: str = "") -> Any:
        if isinstance(value, dict):
            return {name: self._in_value(item, name) for name, item in value.items()}
        if isinstance(value, list):
            return [self._in_value(item) for item in value]
        if not isinstance(value, str) or (key in _OUR_WORDS and re.fullmatch("[a-z_]+", value)):
            return value
        return self.in_text(value)


class Censor:
    """Masks a launch's files as they arrive in chunks, which may end in the middle of a secret."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._held: dict[str, bytes] = {}

    def feed(self, name: str, chunk: bytes) -> bytes:
        data = self._held.pop(name, b"") + chunk
        cut = data.rfind(b"\n") + 1 if name.endswith(".jsonl") else self._secrets.settled(data)
        if data[cut:]:
            self._held[name] = data[cut:]
        return self._mask(name, data[:cut])

    def rest(self) -> dict[str, bytes]:
        held, self._held = self._held, {}
        return {name: self._mask(name, data) for name, data in held.items()}

    def _mask(self, name: str, data: bytes) -> bytes:
        # A pickle records each string's length.
        masked = self._secrets.in_bytes(data, keep_length=name.endswith(".pickle"))
        if masked == data or not name.endswith(".jsonl"):
            return masked
        lines = data.decode(errors="replace").split("\n")
        return "\n".join(map(self._secrets.in_json, lines)).encode(errors="replace")


def is_secret(name: str) -> bool:
    """Whether a variable's name says that it holds a secret."""
    listed = (
        os.environ.get(f"{owner}_REDACTED_VARS", "") for owner in ("BUILDKITE", "VRAM_HARNESS")
    )
    patterns = ",".join(listed).replace(" ", "").split(",")
    looks_secret = _SECRET_NAME.search(name.upper()) and not _HARMLESS_NAME.search(name.upper())
    return bool(looks_secret) or any(fnmatchcase(name, pattern) for pattern in patterns)


def _values(environ: Mapping[str, object]) -> Iterator[str]:
    for name, value in environ.items():
        if not isinstance(value, str):
            continue
        found = []
        for user, password in _URL_LOGIN.findall(value):
            found += [password, unquote(password), user if len(user) >= _SHORTEST_PART else ""]
        if is_secret(name):
            lines = map(str.strip, value.splitlines())
            found += [value.strip(), *(line for line in lines if len(line) >= _SHORTEST_PART)]
        yield from (v for v in found if len(v) >= _SHORTEST and v.lower() not in _SWITCHES)


def _forms(value: str) -> set[str]:
    """As it is, and as Python, JSON and URLs would print it."""
    return {
        value,
        repr(value)[1:-1],
        json.dumps(value)[1:-1],
        json.dumps(value, ensure_ascii=False)[1:-1],
        quote(os.fsencode(value), safe=""),
    }
