"""`--override` lines of `requires`, which replace what other packages ask for."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from harness.errors import BadInput

_LINE = re.compile(r"\s*--overrides?(?:[\s=]+(.*?))?\s*")
#: Releases that PyPI has only as a stub, which fetches the wheel from NVIDIA's own index, each
#: with the nearest release that PyPI has whole. SGLang 0.5.22 pins one of them.
_STUBS = {f"cuda-tile==1.6.0rc{n}": "cuda-tile==1.6.0" for n in (1, 3, 4, 5, 6)}


def override_in(line: str) -> str | None:
    """The requirement or file that the line gives as an override, if it is such a line."""
    match = _LINE.fullmatch(line)
    return match and (match[1] or "")


def is_file(override: str) -> bool:
    return override.endswith((".txt", ".in"))


def package_of(requirement: str) -> str | None:
    try:
        return canonicalize_name(Requirement(requirement.partition(" #")[0]).name)
    except InvalidRequirement:
        return None


def read_overrides(requires: Sequence[str], base: Path) -> list[str]:
    """Each override as a requirement. A file of them, which is what uv takes, starts at `base`."""
    found = []
    for given in (each for each in map(override_in, requires) if each is not None):
        for line in _lines(base / given) if is_file(given) else [given]:
            if not package_of(line):
                raise BadInput(
                    f"`requires`: {line!r} is not a requirement to override with; "
                    "write one such as --override cuda-tile==1.6.0"
                )
            found.append(line)
    return found


def stub_replacements(planned: Collection[str], overrides: Sequence[str]) -> dict[str, str]:
    """For each stub among the `planned` pins, its override. The user's own choice stands."""
    chosen = set(map(package_of, overrides))
    return {pin: _STUBS[pin] for pin in planned if pin in _STUBS and package_of(pin) not in chosen}


def _lines(file: Path) -> list[str]:
    try:
        text = file.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise BadInput(f"`requires`: cannot read overrides in {file}: {error.strerror}") from error
    return [line for line in map(str.strip, text.splitlines()) if line and line[0] != "#"]
