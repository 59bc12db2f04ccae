"""The indexes that uv's own configuration names, so that we ask the ones that it will."""

import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import quote

from harness.errors import BadInput

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib


@dataclass
class UvSettings:
    """Each list has the entry of the nearest file first."""

    default_indexes: list[str] = field(default_factory=list)
    extra_indexes: list[str] = field(default_factory=list)
    find_links: list[str] = field(default_factory=list)
    no_index: bool = False


def uv_settings(cwd: Path) -> UvSettings:
    """What `uv pip install` would read if it were started in `cwd`."""
    settings = UvSettings()
    for file in _files(cwd.absolute()):
        try:
            table = _table(file) or {}
            for section in (table.get("pip", {}), table):
                _add(settings, section, file.parent)
        except (AttributeError, KeyError, TypeError) as error:
            raise BadInput(f"{file}: uv's index settings are malformed ({error})") from error
    return settings


def index_url(index: str) -> str:
    """The address in `URL` or `NAME=URL`, with the login that uv's variables give for NAME."""
    if not (named := re.fullmatch(r"([\w.-]+)=(.+)", index)):
        return index
    prefix = "UV_INDEX_" + re.sub(r"\W", "_", named[1]).upper()
    login = [quote(os.environ.get(f"{prefix}_{part}", ""), "") for part in ("USERNAME", "PASSWORD")]
    return named[2].replace("://", f"://{':'.join(login)}@", 1) if any(login) else named[2]


def _add(settings: UvSettings, section: dict[str, Any], folder: Path) -> None:
    def place(text: str) -> str:
        return text if "://" in text else str(folder / text)

    for index in section.get("index", []):
        url = index_url(f"{index.get('name', '_')}={place(index['url'])}")
        if index.get("format") == "flat":
            settings.find_links.append(url)
        elif not index.get("explicit"):
            (settings.default_indexes if index.get("default") else settings.extra_indexes).append(
                url
            )
    if "index-url" in section:
        settings.default_indexes.append(place(section["index-url"]))
    settings.extra_indexes += map(place, section.get("extra-index-url", []))
    settings.find_links += map(place, section.get("find-links", []))
    settings.no_index |= bool(section.get("no-index") or section.get("offline"))


def _files(cwd: Path) -> Iterator[Path]:
    """The project's, the user's and the system's, or the one that a variable names."""
    if named := os.environ.get("UV_CONFIG_FILE"):
        yield cwd / named
    elif os.environ.get("UV_NO_CONFIG", "").lower() not in ("1", "true", "yes", "on"):
        user = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
        system = [*(os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":"), "/etc"]
        for candidates in (
            [
                folder / name
                for folder in (cwd, *cwd.parents)
                for name in ("uv.toml", "pyproject.toml")
            ],
            [Path(user, "uv/uv.toml")],
            [Path(folder, "uv/uv.toml") for folder in system],
        ):
            yield from islice((file for file in candidates if _table(file) is not None), 1)


def _table(file: Path) -> Any:
    try:
        document = tomllib.loads(file.read_text(encoding="utf-8"))
    except (OSError, ValueError):
        return None  # uv will say if that matters.
    return document.get("tool", {}).get("uv") if file.name == "pyproject.toml" else document
