"""A package's published versions, from the places that uv will install from."""

import json
import os
import re
import ssl
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, unquote, urlsplit

from packaging.utils import canonicalize_name, parse_sdist_filename, parse_wheel_filename
from packaging.version import Version

from harness.errors import MachineFault
from harness.packages.uv_config import index_url, uv_settings

_INDEX_VARIABLES = ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "PIP_INDEX_URL")

#: One file of a release, with the keys of PEP 691.
File = dict[str, Any]


@dataclass(frozen=True)
class Release:
    version: Version
    #: The first upload. None where the index gives no dates (PEP 700).
    date: datetime | None
    yanked: bool


def releases(package: str, requires: Sequence[str] = (), base: Path = Path()) -> list[Release]:
    """Oldest version first. `requires` may name places too, as a requirements.txt can."""
    places = [
        *_variable("UV_FIND_LINKS", ","),
        *_variable("PIP_FIND_LINKS"),
        *(_from(base, place) for place in _options(requires, "-f|--find-links")),
        *uv_settings(base).find_links,
        *_pages(package, requires, base),
    ]
    return _releases(package, places)


def published(
    package: str, requires: Sequence[str] = (), base: Path = Path()
) -> dict[Version, datetime]:
    """When each version was uploaded, as far as the indexes say."""
    found = _releases(package, _pages(package, requires, base))
    return {release.version: release.date for release in found if release.date}


def installer_options(requires: Sequence[str]) -> list[str]:
    """What pip's variables say, which uv does not read."""
    options = ["--no-index"] if _is_set("PIP_NO_INDEX", "UV_NO_INDEX") else []
    options += ["--default-index", index] if (index := _index_url()) else []
    names = [match[0] for line in requires if (match := re.match(r"\w[\w.-]*", line))]
    for place in _variable("PIP_FIND_LINKS"):
        # Images point this at CPU builds of torch, which would outrank the one an engine pins.
        if "--no-index" in options or any(_releases(name, [place]) for name in names):
            options += ["--find-links", _from(Path.cwd(), place)]
    for place in _variable("UV_FIND_LINKS", ","):  # The option would replace the variable.
        options += ["--find-links", _from(Path.cwd(), place)]
    return options


def _index_url() -> str | None:
    return next(filter(None, map(os.environ.get, _INDEX_VARIABLES)), None)


def _pages(package: str, requires: Sequence[str], base: Path) -> list[str]:
    settings = uv_settings(base)
    turned_off = _is_set("PIP_NO_INDEX", "UV_NO_INDEX", "UV_OFFLINE") or "--no-index" in requires
    if turned_off or settings.no_index:
        return []
    defaults = [_index_url(), *_options(requires, "-i|--index-url"), *settings.default_indexes]
    indexes = [
        next(filter(None, defaults), "https://pypi.org/simple"),
        *settings.extra_indexes,
        *_variable("UV_INDEX"),
        *_variable("UV_EXTRA_INDEX_URL"),
        *_options(requires, "--extra-index-url"),
    ]
    return [f"{index_url(index).rstrip('/')}/{canonicalize_name(package)}/" for index in indexes]


def _is_set(*names: str) -> bool:
    return any(os.environ.get(name, "").lower() in ("1", "true", "yes", "on") for name in names)


def _variable(name: str, separator: str | None = None) -> list[str]:
    value = os.environ.get(name, "")
    return [value] if os.path.isdir(value) else [word for word in value.split(separator) if word]


def _options(requires: Sequence[str], flags: str) -> Iterator[str]:
    return (m[1] for line in requires if (m := re.fullmatch(rf"(?:{flags})[\s=]+(.+)", line)))


def _from(base: Path, place: str) -> str:
    return place if "://" in place else str(base / place)


def _releases(package: str, places: Sequence[str]) -> list[Release]:
    by_version: dict[Version, list[File]] = {}
    for file in (file for place in places for file in _files(place)):
        try:
            parse = parse_wheel_filename if file["filename"].endswith(".whl") else None
            name, version = (parse or parse_sdist_filename)(file["filename"])[:2]
        except (KeyError, ValueError):
            continue
        if name == canonicalize_name(package):
            by_version.setdefault(version, []).append(file)
    return [
        Release(
            version,
            min(filter(None, map(_uploaded, files)), default=None),
            all(file.get("yanked") for file in files),
        )
        for version, files in sorted(by_version.items())
    ]


def _uploaded(file: File) -> datetime | None:
    try:
        return datetime.fromisoformat(file["upload-time"][:19] + "+00:00")
    except (KeyError, TypeError, ValueError):
        return None


def _files(place: str) -> list[File]:
    url = urlsplit(place)
    if url.scheme in ("http", "https"):
        return _listed(_fetch(url))
    path = Path(unquote(url.path) if url.scheme == "file" else place)
    page = path / "index.html" if path.is_dir() else path
    linked = _listed(page.read_bytes()) if page.is_file() else []
    return linked or [{"filename": file.name} for file in path.glob("*")]


def _fetch(url: SplitResult) -> bytes:
    from pypi_simple import ACCEPT_JSON_PREFERRED, PyPISimple

    host = url.netloc.rpartition("@")[2]
    login = (
        (unquote(url.username or ""), unquote(url.password or "")) if "@" in url.netloc else None
    )
    try:
        with PyPISimple(auth=login) as client:
            response = client.s.get(
                url._replace(netloc=host).geturl(),
                headers={"Accept": ACCEPT_JSON_PREFERRED},
                verify=ssl.get_default_verify_paths().cafile or True,
                timeout=60,
            )
        if response.status_code >= 500:
            response.raise_for_status()
    except OSError as error:
        raise MachineFault(f"cannot reach the package index at {host}: {error}") from error
    return response.content if response.ok else b""  # uv will say if that matters.


def _listed(page: bytes) -> list[File]:
    # ProjectPage would drop the dates of an HTML page, and take a link's text for its file.
    from pypi_simple import RepositoryPage

    with suppress(ValueError, KeyError, TypeError):
        return list(json.loads(page)["files"])
    return [
        {
            "filename": unquote(urlsplit(link.url).path.rpartition("/")[2]),
            "yanked": "data-yanked" in link.attrs,
            "upload-time": link.attrs.get("data-upload-time"),
        }
        for link in (RepositoryPage.from_html(page).links if page else [])
    ]
