"""Where things that are slow to make, and safe to delete, are kept."""

import hashlib
import json
import os
from dataclasses import asdict, is_dataclass
from pathlib import Path
from typing import Any

from harness.errors import MachineFault


def cache_dir(*parts: str) -> Path:
    """A folder under `$VRAM_HARNESS_CACHE` or the user's cache, created if need be."""
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    root = Path(os.environ.get("VRAM_HARNESS_CACHE") or user_cache / "vram-harness")
    folder = root.absolute().joinpath(*parts)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise MachineFault(
            f"cannot create {folder}: {error.strerror}. Set VRAM_HARNESS_CACHE to another folder."
        ) from error
    return folder


def key_of(*data: object) -> str:
    """A hash of plain data, dataclasses and paths. It outlives a change to a class's name."""
    text = json.dumps(data, sort_keys=True, default=_plain)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _plain(value: Any) -> object:
    return asdict(value) if is_dataclass(type(value)) else os.fspath(value)
