"""The files that a launch ran. Its result is reused only while they stay the same."""

import hashlib
import json
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from harness.cache import key_of
from harness.results.folder import INPUTS
from harness.results.redaction import is_secret
from harness.units import MiB
from harness.workloads.planner import CODE

#: Our own temporary folders, and code that compilers write.
_GENERATED = re.compile(
    r"/vram-\w{8}/|/(torchinductor_\w+|emulated-caches|\.triton|torch_compile_cache)/"
)
#: How Python and shell code read an environment variable.
_VARIABLE = re.compile(r"""(?:environ\[|environ\.get\(|getenv\(|\$\{?)\s*["']?([A-Z][A-Z0-9_]+)""")
#: Weights and data sets are told apart by their size and time.
_LARGEST_READ = 16 * MiB


def signatures(folder: Path, named: Iterable[Path], started: float) -> dict[str, str]:
    """Of the files that the command names or loads, and the `$VARIABLES` that their code reads."""
    paths, found = set(named), {}
    for file in folder.glob("events/*.sources"):
        with suppress(ValueError):  # A kill can cut it short.
            loaded = json.loads(file.read_bytes())
            paths.update(map(Path, loaded))
    for path in sorted(paths):
        with suppress(OSError):
            if _GENERATED.search(str(path)):
                continue
            if path.is_dir() or path.stat().st_mtime <= started:
                found[str(path)] = _signature(path)
            elif path.suffix in CODE:  # Any other file is taken for the launch's output.
                found[str(path)] = "edited while it ran"
            if path.suffix in CODE:
                names = _VARIABLE.findall(path.read_text(errors="replace"))
                # Even a secret's hash stays out of a run folder, which CI publishes.
                found |= {f"${n}": _signature(Path(f"${n}")) for n in names if not is_secret(n)}
    return found


def unchanged(folder: Path) -> bool:
    """Whether the inputs of the launch in this folder are as they were."""
    try:
        known = json.loads((folder / INPUTS).read_bytes())
        return all(_signature(Path(path)) == signature for path, signature in known.items())
    except (OSError, ValueError, AttributeError):
        return False


def _signature(path: Path) -> str:
    if str(path).startswith("$"):
        return key_of(os.environ.get(str(path)[1:]))
    if path.is_dir():
        return key_of(sorted(release.name for release in path.glob("*.dist-info")))
    if (status := path.stat()).st_size > _LARGEST_READ:
        return key_of(status.st_size, status.st_mtime_ns)
    return hashlib.sha256(path.read_bytes()).hexdigest()[:16]
