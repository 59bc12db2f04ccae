"""Where things that are slow to make, and safe to delete, are kept."""

import os
from pathlib import Path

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
