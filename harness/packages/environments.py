"""Cached virtual environments for `requires:`, built with uv."""

import fcntl
import functools
import hashlib
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import IO

from filelock import FileLock
from packaging.requirements import InvalidRequirement, Requirement

from harness.cache import cache_dir
from harness.errors import MachineFault
from harness.packages.index import installer_options, published
from harness.packages.overrides import (
    is_file,
    override_in,
    package_of,
    read_overrides,
    stub_replacements,
)
from harness.packages.uv_errors import install_error

#: Written last, so that a build that was cut short is not mistaken for an environment.
_MANIFEST = "requires.txt"
_LOG = "build.log"
_OVERRIDES = "overrides.txt"
#: A release's own dependencies are sometimes uploaded just after it.
_SLACK = timedelta(days=1)
_UNDATED = re.compile(r"warning: `?([\w.-]+?)-\d\S* is missing an upload date")
_PLANNED = re.compile(r"^ \+ (\S+==\S+)$", re.M)
#: Shared locks that keep `prune` away from the environments that this process uses.
_in_use: list[IO[bytes]] = []


@dataclass(frozen=True)
class VirtualEnv:
    path: Path
    requires: list[str]
    last_used: datetime

    @property
    def size(self) -> int:
        """uv links files from its cache, so environments on the same torch share most of this."""
        files = (Path(root, name) for root, _, names in os.walk(self.path) for name in names)
        return sum(file.lstat().st_size for file in files)

    def remove(self) -> bool:
        """False if a run is using it."""
        with (self.path / _MANIFEST).open("rb") as manifest:
            try:
                fcntl.flock(manifest, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
            (self.path / _MANIFEST).unlink()
            shutil.rmtree(self.path)
        return True


def environments() -> list[VirtualEnv]:
    """Every finished environment in the cache."""
    return [
        VirtualEnv(
            manifest.parent,
            manifest.read_text(encoding="utf-8").splitlines(),
            datetime.fromtimestamp(manifest.stat().st_mtime),
        )
        for manifest in sorted(cache_dir("environments").glob(f"*/{_MANIFEST}"))
    ]


@functools.cache
def interpreter_for(requires: tuple[str, ...], base: Path) -> str:
    """The Python of an environment with these requirements. Paths in them start from `base`.

    A new comment line has local files installed again, into the same environment.
    """
    requires = tuple(line for line in requires if not line.startswith("#")) or requires
    local = [line for line in requires if _is_local(line)]
    identity = repr((sorted(requires), sys.version_info[:2], str(base) if local else None))
    first = min(requires, key=lambda line: override_in(line) is not None)
    label = re.sub(r"[^\w.]+", "-", first).strip("-.")[-40:]
    folder = (
        cache_dir("environments") / f"{label}-{hashlib.sha256(identity.encode()).hexdigest()[:8]}"
    )
    manifest = folder / _MANIFEST
    with FileLock(f"{folder}.lock"):
        # Files on disk change without their names changing, so install those every time.
        if local or not manifest.exists() or not (folder / "bin" / "python").exists():
            _build(folder, requires, base)
        manifest.touch()
        _in_use.append(manifest.open("rb"))
        fcntl.flock(_in_use[-1], fcntl.LOCK_SH)
    return str(folder / "bin" / "python")


def _is_local(line: str) -> bool:
    if override := override_in(line):
        return is_file(override) or _is_local(override)
    try:
        url = Requirement(line).url
    except InvalidRequirement:
        return not re.match(r"(git\+)?https?://", line)
    return line.endswith(".whl") if url is None else url.startswith(("file:", "/", "."))


def _build(folder: Path, requires: Sequence[str], base: Path) -> None:
    started = time.monotonic()
    overrides = read_overrides(requires, base)
    cutoff = _release_day(requires, base)
    dated = f", with the dependencies of {cutoff:%Y-%m-%d}" if cutoff else ""
    print(f"Installing {' '.join(requires)}{dated} (log: {folder / _LOG})", file=sys.stderr)
    if not (folder / _MANIFEST).exists() or not (folder / "bin" / "python").exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        _uv(folder, base, "venv", "--allow-existing", "--python", sys.executable, str(folder))

    options = ["--python", str(folder / "bin" / "python")]
    options += installer_options(requires)
    # As a file, so that each line means what it would in a requirements.txt.
    lines = "".join(f"{line}\n" for line in requires if override_in(line) is None)
    trial = [*options, *_override_options(folder, overrides)]
    dated_options, planned = _resolve(cutoff, folder, base, trial, lines)
    for stub, replacement in stub_replacements(planned, overrides).items():
        print(f"PyPI has only a stub of {stub}, so {replacement} overrides it.", file=sys.stderr)
        overrides.append(replacement)
    options += dated_options + _override_options(folder, overrides)
    reinstall = [f"--reinstall-package={name}" for name in _local_packages(folder)]
    _uv(folder, base, "pip", "install", *options, *reinstall, "-r", "-", stdin=lines)

    [site] = folder.glob("lib/python*/site-packages")
    if not (site / "torch").exists():
        # A small package under test need not bring a PyTorch of its own.
        (site / "vram-harness.pth").write_text(sysconfig.get_path("platlib") + "\n")
    elif not (site / "setuptools").exists():
        _uv(folder, base, "pip", "install", *options, "setuptools")  # Old Triton imports it.
    (folder / _MANIFEST).write_text("".join(f"{line}\n" for line in requires), encoding="utf-8")
    print(f"Installed in {time.monotonic() - started:.0f} s", file=sys.stderr)


def _override_options(folder: Path, overrides: Sequence[str]) -> list[str]:
    if not overrides:
        return []
    (folder / _OVERRIDES).write_text("".join(f"{line}\n" for line in overrides), encoding="utf-8")
    # The option would replace the variable. As a URL, since uv splits its value at spaces.
    files = [*os.environ.get("UV_OVERRIDE", "").split(), (folder / _OVERRIDES).as_uri()]
    # An override is often a fix that came out after the release that needs it.
    exempt = [f"--exclude-newer-package={package_of(line)}=false" for line in overrides]
    return [*(f"--overrides={file}" for file in files), *exempt]


def _resolve(
    cutoff: datetime | None, folder: Path, base: Path, options: list[str], lines: str
) -> tuple[list[str], list[str]]:
    """The options that apply the cut-off, and the pins that uv would install with them."""

    def attempt(dated: list[str]) -> tuple[bool, str]:
        trial = ["pip", "install", "--dry-run", *options, *dated, "-r", "-"]
        return _try_uv(folder, base, *trial, stdin=lines)

    # uv takes a file without an upload date for too new, so exempt each package that has one.
    undated: set[str] = set()
    while True:
        dated = ["--exclude-newer", cutoff.isoformat()] if cutoff else []
        dated += [f"--exclude-newer-package={name}=false" for name in sorted(undated)]
        resolved, output = attempt(dated)
        if (found := set(_UNDATED.findall(output))) <= undated:
            break
        undated |= found
    if undated:
        # What an undated package needs may be newer than every pinned release.
        outcome = "the cut-off does not apply to them" if resolved else "there is no cut-off"
        names = ", ".join(sorted(undated))
        print(f"The index gives no upload dates for {names}, so {outcome}.", file=sys.stderr)
        if not resolved:
            dated, output = [], attempt([])[1]
    return dated, _PLANNED.findall(output)


def _local_packages(folder: Path) -> list[str]:
    records = folder.glob("lib/python*/site-packages/*.dist-info/direct_url.json")
    return [r.parent.name.partition("-")[0] for r in records if b'"file:' in r.read_bytes()]


def _release_day(requires: Sequence[str], base: Path) -> datetime | None:
    """Just after the newest pinned release. An old vLLM breaks on today's transformers."""
    days = []
    for line in requires:
        try:
            requirement = Requirement(line)
        except InvalidRequirement:
            continue
        if [clause.operator for clause in requirement.specifier] == ["=="]:
            dates = published(requirement.name, requires, base)
            if not (versions := list(requirement.specifier.filter(dates))):
                print(f"No index says when {requirement} was released.", file=sys.stderr)
            days += [dates[version] for version in versions]
    return max(days) + _SLACK if days else None


def _uv(folder: Path, cwd: Path, *arguments: str, stdin: str = "") -> None:
    succeeded, output = _try_uv(folder, cwd, *arguments, stdin=stdin)
    if not succeeded:
        raise install_error(output, folder / _LOG)


def _try_uv(folder: Path, cwd: Path, *arguments: str, stdin: str) -> tuple[bool, str]:
    try:
        from uv import find_uv_bin
    except ImportError as error:
        raise MachineFault("`requires` needs uv: pip install uv") from error
    with (folder / _LOG).open("a+", encoding="utf-8", errors="replace") as log:
        start = log.tell()
        command = [find_uv_bin(), "--no-python-downloads", "--color=never", *arguments]
        done = subprocess.run(command, cwd=cwd, input=stdin.encode(), stdout=log, stderr=log)
        log.seek(start)
        return not done.returncode, log.read()
