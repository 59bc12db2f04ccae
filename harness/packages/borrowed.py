"""Lends a checkout what only a released wheel has: compiled modules and generated code."""

import csv
import json
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import Version

from harness.cache import cache_dir, key_of
from harness.errors import BadInput, MachineFault
from harness.packages.index import Release, releases


def known_releases(package: str, requires: Sequence[str], base: Path) -> list[Release]:
    """As the index lists them. The list is kept, so that a repeat works without the network."""
    kept = cache_dir("releases") / f"{key_of(canonicalize_name(package))}.json"
    fault = None
    try:
        if found := releases(package, requires, base):
            rows = [(str(r.version), r.date and r.date.isoformat(), r.yanked) for r in found]
            kept.write_text(json.dumps(rows))
            return found
    except MachineFault as error:
        fault = error
    with suppress(OSError, ValueError):
        return [
            Release(Version(version), date and datetime.fromisoformat(date), yanked)
            for version, date, yanked in json.loads(kept.read_bytes())
        ]
    raise fault or BadInput(f"--borrow: the package index has no releases of {package}")


def lend(python: str, package: str, roots: Sequence[Path], tracked: Collection[Path]) -> None:
    """Links the wheel's untracked files into whichever of the `roots` has their package."""
    [site] = Path(python).parent.parent.glob("lib/python*/site-packages")
    files = list(_installed_files(site, package))
    homes = {
        top: root
        for top in {file.parts[0] for file in files}
        for root in roots
        if (root / top).is_dir()
    }
    for file in files:
        if file.parts[0] in homes and (link := homes[file.parts[0]] / file) not in tracked:
            # A submodule, or a patch, may have put something there.
            with suppress(FileExistsError, NotADirectoryError):
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(site / file)
            # Another release's copy may have had the same size and time.
            for bytecode in link.parent.glob(f"__pycache__/{link.stem}.*.pyc"):
                bytecode.unlink()
    # Compiled modules find the libraries that their wheel bundles beside their package.
    for bundle in {file.parts[0] for file in files if file.parts[0].endswith(".libs")}:
        for root in set(homes.values()):
            (root / bundle).symlink_to(site / bundle)


def _installed_files(site: Path, package: str) -> Iterator[Path]:
    for record in site.glob("*.dist-info/RECORD"):
        if canonicalize_name(record.parent.name.partition("-")[0]) == canonicalize_name(package):
            for name, *_ in filter(None, csv.reader(record.read_text("utf-8").splitlines())):
                if "__pycache__" not in name and not name.startswith((".", "/")):
                    yield Path(name)
