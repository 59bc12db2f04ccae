"""When a package's versions were published, from the index that uv will install from."""

import base64
import json
import os
import urllib.parse
import urllib.request
from datetime import datetime
from typing import Any

from packaging.utils import canonicalize_name, parse_sdist_filename, parse_wheel_filename
from packaging.version import Version

from harness.errors import MachineFault

_INDEX_VARIABLES = ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "PIP_INDEX_URL")


def index_url() -> str | None:
    """The user's own index, if they have named one."""
    return next(filter(None, map(os.environ.get, _INDEX_VARIABLES)), None)


def published(package: str) -> dict[Version, datetime]:
    """Each version's first upload. Empty where the index gives no dates (PEP 700)."""
    dates: dict[Version, datetime] = {}
    for file in _files(package):
        name = file["filename"]
        try:
            parse = parse_wheel_filename if name.endswith(".whl") else parse_sdist_filename
            version = parse(name)[1]
            when = datetime.fromisoformat(file["upload-time"][:19] + "+00:00")
        except (KeyError, TypeError, ValueError):
            continue
        dates[version] = min(when, dates.get(version, when))
    return dates


def _files(package: str) -> list[dict[str, Any]]:
    index = urllib.parse.urlsplit(index_url() or "https://pypi.org/simple")
    if index.scheme not in ("http", "https"):
        return []
    credentials, _, host = index.netloc.rpartition("@")
    request = urllib.request.Request(
        f"{index.scheme}://{host}{index.path.rstrip('/')}/{canonicalize_name(package)}/",
        headers={"Accept": "application/vnd.pypi.simple.v1+json"},
    )
    if credentials:
        token = base64.b64encode(urllib.parse.unquote(credentials).encode()).decode()
        request.add_unredirected_header("Authorization", f"Basic {token}")
    try:
        with urllib.request.urlopen(request, timeout=60) as response:
            return list(json.load(response)["files"])
    except (urllib.error.HTTPError, ValueError, KeyError):
        return []  # Not there, or an HTML index. uv will say if that matters.
    except OSError as error:
        raise MachineFault(f"cannot reach the package index at {host}: {error}") from error
