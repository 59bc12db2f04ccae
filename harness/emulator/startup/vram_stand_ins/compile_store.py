"""Keeps compiles between starts, each in one zip file that is either whole or not used."""

from __future__ import annotations

import fcntl
import hashlib
import json
import os
import sys
import sysconfig
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

#: The most that are kept. Those unused for longest go first.
LIMIT = 200
_RECORD = "record.json"
_VARIABLES = ("TORCH", "PYTORCH", "TRITON", "CUDA_MODULE")
#: Which of the harness's modules are loaded depends on how the process was started.
_OWN = ("vram_", "__main__", "__mp_main__")


class Compile(NamedTuple):
    #: Plain data. None marks a compile that cannot be replayed.
    record: Any
    files: dict[str, bytes]


class CompileEntry:
    """The place of one compile. A folder that cannot be written only costs time."""

    def __init__(self, folder: str, *key: object) -> None:
        self._path = Path(folder, hashlib.sha256(repr(key).encode()).hexdigest()[:32] + ".zip")

    def read(self) -> Compile | None:
        """None if it is missing or damaged."""
        try:
            with zipfile.ZipFile(self._path) as archive:
                files = {name: archive.read(name) for name in archive.namelist()}
            record, names = json.loads(files.pop(_RECORD))
        except (
            OSError,
            EOFError,
            KeyError,
            ValueError,
            RuntimeError,
            zipfile.BadZipFile,
            zlib.error,
        ):
            return None
        with suppress(OSError):
            os.utime(self._path)
        return Compile(record, files) if names == list(files) else None

    def write(self, compile: Compile) -> None:
        with suppress(OSError):
            with replacing(self._path) as draft, zipfile.ZipFile(draft, "w") as archive:
                archive.writestr(_RECORD, json.dumps([compile.record, list(compile.files)]))
                for name, data in compile.files.items():
                    archive.writestr(name, data, zipfile.ZIP_DEFLATED, 1)
            for old in sorted(self._path.parent.glob("*.zip*"), key=os.path.getmtime)[:-LIMIT]:
                old.unlink()

    def lock(self) -> ExitStack:
        """Waits for whoever is making this compile. Close the result to let the next one in."""
        held = ExitStack()
        with suppress(OSError):
            # Few enough files to keep for ever. Two compiles that share one merely take turns.
            file = held.enter_context(self._path.with_name(f"{self._path.name[:2]}.lock").open("a"))
            # Unlike flock's, this lock does not pass to the compiler's forked workers.
            fcntl.lockf(file, fcntl.LOCK_EX)
        return held


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A file to write, which then takes the place of `path` in one step."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{path.name}.{os.urandom(8).hex()}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def surroundings(*packages: str) -> list[object]:
    """All but the model that may change a compile: the card, the variables and the code.

    Every file of `packages` counts, since a commit that changes only a compiler pass must not be
    given an earlier commit's compile.
    """
    settings = Path(os.environ["VRAM_EMULATOR_BOX"], "settings").read_text().splitlines()
    variables = [item for item in os.environ.items() if item[0].startswith(_VARIABLES)]
    files = [file for folder in sys.path for file in Path(folder).glob("*.dist-info/RECORD")]
    files += [file for name in packages for file in Path(sys.modules[name].__path__[0]).rglob("*")]
    return [
        sys.version,
        [line for line in settings if not line.startswith("gpu ")],
        sorted(item for item in variables if not item[0].endswith("_CACHE_DIR")),
        sorted(
            _stamp(file) for file in files if "__pycache__" not in file.parts and file.is_file()
        ),
        sorted(_loose_modules(packages)),
    ]


def _stamp(file: Path) -> tuple[str, int, int]:
    status = file.stat()
    return str(file), status.st_size, status.st_mtime_ns


def _loose_modules(known: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    """What was imported from outside the environment, such as a plugin, with a hash of each."""
    installed = tuple(sysconfig.get_paths()[name] for name in ("stdlib", "purelib", "platlib"))
    for name, module in list(sys.modules.items()):
        # Not getattr, which would wake a lazy module.
        with suppress(AttributeError, KeyError, OSError):
            file = object.__getattribute__(module, "__dict__")["__file__"]
            package = name.partition(".")[0]
            if not (package in known or package.startswith(_OWN) or file.startswith(installed)):
                yield name, hashlib.sha256(Path(file).read_bytes()).hexdigest()
