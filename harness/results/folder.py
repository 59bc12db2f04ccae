"""The run folder: everything that a run found, readable with no GPU.

run.json                     the run and its cases, as `--json` prints them
cases/NAME/result.json       written as each case ends, so that a killed run loses none
cases/NAME/logs/*.log        each launched process's output
cases/NAME/events/*.jsonl    the probe's record
cases/NAME/inputs.json       the files that the launch ran, so that `--resume` notices an edit
probes/NAME/                 the same for each launch of a search
searches/NAME.json           written as each search ends, and gathered into run.json
shard.json                   in a shard: the cases of all the shards, so that a lost one shows
"""

import fcntl
import hashlib
import json
import os
import re
import shutil
import tempfile
import threading
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from harness import __version__
from harness.errors import BadInput, MachineFault, cannot_write
from harness.results.consistency import contradictions
from harness.results.model import SCHEMA, AnySearch, CaseResult, Run
from harness.results.redaction import Secrets
from harness.text import decode

DEFAULT_PARENT = Path("vram-runs")
INPUTS = "inputs.json"
_OPEN: dict[str, Any] = {"cases": [], "comparison": None}
_STAMP = "[0-9]" * 8 + "-" + "[0-9]" * 6
_ROSTER = TypeAdapter(list[dict[str, Any]])


class RunFolder:
    def __init__(self, path: Path, run: Run) -> None:
        self.path = path
        self.run = run
        self._secrets = Secrets()
        self._reopening = threading.Lock()
        self._lists_cases = bool(run.cases)

    @classmethod
    def create(cls, path: Path | None, name: str, box: str, emulated: bool) -> "RunFolder":
        now = datetime.now(timezone.utc)
        try:
            if path is None:
                DEFAULT_PARENT.mkdir(exist_ok=True)
                path = _fresh(DEFAULT_PARENT, f"{now:%Y%m%d-%H%M%S}-{_safe(name)}")
            path.mkdir(parents=True, exist_ok=True)
            _set_aside_earlier_run(path, f"{now:%Y%m%d-%H%M%S}")
        except OSError as error:
            raise cannot_write(f"the run folder {path or DEFAULT_PARENT}", error) from error
        path = path.absolute()
        run = Run(
            run_dir=str(path),
            name=name,
            harness=__version__,
            started=now.isoformat(timespec="seconds"),
            emulated=emulated,
            box=box,
        )
        folder = cls(path, run)
        folder.finish([])
        return folder

    @classmethod
    def open(cls, path: Path) -> "RunFolder":
        run = open_run(path)
        return cls(Path(run.run_dir), run)

    @classmethod
    def resume(
        cls, path: Path | None, name: str, box: str, emulated: bool, any_box: bool = False
    ) -> "RunFolder":
        """The run in `path`, or else the latest of this name; a new one if there is none.

        `any_box` is for cases that name their own, whose boxes may come and go.
        """
        earlier = sorted(DEFAULT_PARENT.glob(f"{_STAMP}-{_safe(name)}/run.json"))
        file = path / "run.json" if path else next(reversed(earlier), None)
        if file is None or not file.exists():
            return cls.create(path, name, box, emulated)
        folder = cls.open(file)
        if any_box and folder.run.emulated:
            folder.run.box = box
        if (folder.run.name, folder.run.box, folder.run.emulated) != (name, box, emulated):
            kind = "emulated" if folder.run.emulated else "real"
            raise BadInput(
                f"{folder.path} holds a run of {folder.run.name} on {kind} {folder.run.box}, "
                "so this one cannot resume it; drop --resume, or change --out"
            )
        return folder

    @classmethod
    @contextmanager
    def held(
        cls,
        path: Path | None,
        name: str,
        box: str,
        emulated: bool,
        resume: bool = False,
        any_box: bool = False,
    ) -> Iterator["RunFolder"]:
        """A new or resumed run, which no other invocation can write to meanwhile."""
        with ExitStack() as stack:
            if path:  # First, since starting a run moves what the folder holds.
                stack.enter_context(_locked(path))
            about = (path, name, box, emulated)
            folder = cls.resume(*about, any_box) if resume else cls.create(*about)
            if not path:
                stack.enter_context(_locked(folder.path))
            yield folder

    def finished(self) -> dict[str, CaseResult]:
        """By `CaseResult.fingerprint`."""
        with validating(self.path):
            files = sorted(self.path.glob("probes/*/result.json"))
            probes = [CaseResult.model_validate(_read_json(file)) for file in files]
        done = (case for case in (*probes, *self.run.cases) if case.status != "skipped")
        return {case.fingerprint: case for case in done if case.fingerprint}

    def start_case(self, case_id: str, probe: bool = False) -> Path:
        """Where a case's files go. What an unfinished attempt left there goes."""
        folder = self.path / ("probes" if probe else "cases") / self._name(case_id)
        with self._reopening:
            # If a resumed run is killed, its old list must not outrank the cases' newer files.
            if self._lists_cases and not probe:
                self._save(self.path / "run.json", self.run.model_copy(update=_OPEN).to_json())
                self._lists_cases = False
        shutil.rmtree(folder, ignore_errors=True)
        return folder

    def set_aside_all_but(self, ids: Collection[str]) -> None:
        """Cases that the matrix no longer has would otherwise come back in every report."""
        gone = [case for case in self.run.cases if case.id not in ids]
        self.run.cases = [case for case in self.run.cases if case.id in ids]
        folders = [f for case in gone if (f := self.path / "cases" / self._name(case.id)).is_dir()]
        if folders:
            try:
                _set_aside(self.path, "removed", folders)
            except OSError as error:
                raise cannot_write(f"the run folder {self.path}", error) from error

    def append(self, file: Path, data: bytes) -> None:
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            with file.open("ab") as stream:
                stream.write(data)
        except OSError as error:
            raise MachineFault(f"cannot write {file}: {error.strerror}") from error

    def save_case(self, folder: Path, result: CaseResult) -> None:
        result.folder = str(folder.relative_to(self.path))
        self._save(folder / "result.json", result.model_dump_json(indent=1))

    def save_inputs(self, folder: Path, signatures: Mapping[str, str]) -> None:
        self._save(folder / INPUTS, json.dumps(signatures, indent=1))

    def save_search(self, name: str, search: AnySearch) -> None:
        """A file of its own, so that searches in other threads and processes do not collide."""
        file = self.path / "searches" / f"{self._name(name)}.json"
        self._save(file, search.model_dump_json(indent=1))

    def save_roster(self, cases: Mapping[str, dict[str, Any]]) -> None:
        """The parameters of every shard's cases, by id."""
        listed = [{"id": name, "params": params} for name, params in cases.items()]
        self._save(self.path / "shard.json", json.dumps(listed, indent=1))

    def roster(self) -> list[CaseResult]:
        """Every shard's cases, as not yet run. Empty if this is no shard."""
        file = self.path / "shard.json"
        unrun = {"status": "skipped", "emulated": self.run.emulated, "notes": ["No shard ran it."]}
        with validating(self.path):
            listed = _ROSTER.validate_python(_read_json(file) if file.exists() else [])
            return [CaseResult.model_validate(case | unrun) for case in listed]

    def finish(self, cases: list[CaseResult]) -> Run:
        """Writes `run.json` with these cases and every saved search."""
        self.run.cases = cases
        self.run.searches = _searches(self.path) or self.run.searches
        self._save(self.path / "run.json", self.run.to_json())
        # A bisect's build writes its log in place, unlike a launch, whose chunks are masked.
        for log in self.path.glob("probes/*/logs/build.log"):
            if (masked := self._secrets.in_bytes(data := log.read_bytes())) != data:
                log.write_bytes(masked)
        return self.run

    def _save(self, file: Path, document: str) -> None:
        replace_file(file, self._secrets.in_json(document, indent=1))

    def _name(self, name: str) -> str:
        digest = hashlib.sha256(name.encode()).hexdigest()[:6]
        return f"{_safe(self._secrets.in_text(name))}-{digest}"


def open_run(path: Path | str) -> Run:
    """A stored run, from its folder or from the JSON that `--json` printed."""
    path = Path(path).absolute()
    file = path if path.is_file() else path / "run.json"
    if not file.is_file():
        why = "it has no run.json" if path.exists() else "it does not exist"
        raise BadInput(f"{path} is not a run folder: {why}")
    if file.suffix in (".yaml", ".yml"):
        raise BadInput(f"{path} is not a run. If it is a baseline file, pass it as the baseline.")
    document = _read_json(file)
    check_format(path, document.get("schema") if isinstance(document, dict) else None, SCHEMA)
    with validating(path):
        run = Run.model_validate(document)
        if file.name == "run.json":
            _gather(run, file.parent)
    for problem in contradictions(run):
        raise BadInput(f"{path} is damaged: {problem}. Run it again.")
    return run


def _gather(run: Run, path: Path) -> None:
    """A run that was killed has finished cases and searches that its `run.json` lacks."""
    cases = {(case.group, case.id): case for case in run.cases}
    listed = {case.folder for case in run.cases if case.status != "skipped"}
    for file in sorted(path.glob("cases/*/result.json")):
        if str(file.parent.relative_to(path)) not in listed:
            case = CaseResult.model_validate(_read_json(file))
            cases[case.group, case.id] = case
    run.searches = _searches(path) or run.searches
    run.cases, run.run_dir = list(cases.values()), str(path)


def check_format(path: Path, version: object, newest: int) -> None:
    """Refuses what a later release wrote."""
    if isinstance(version, int) and version > newest:
        raise BadInput(
            f"{path} has format {version}, and this release reads up to {newest}. "
            "Upgrade vram-harness."
        )


def _searches(path: Path) -> list[AnySearch]:
    with validating(path):
        documents = [_read_json(file) for file in sorted(path.glob("searches/*.json"))]
        found = TypeAdapter(list[AnySearch]).validate_python(documents)
    return [search.model_copy(update={"run_dir": str(path)}) for search in found]


@contextmanager
def validating(path: Path) -> Iterator[None]:
    """Turns a wrong value in a stored file into a message that says where it is."""
    try:
        yield
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "the document"
        problem = first["msg"].removeprefix("Value error, ")
        raise BadInput(f"{path} is damaged: {place}: {problem}. Run it again.") from error


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    try:
        path.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(path, os.O_RDONLY)
    except OSError as error:
        raise cannot_write(f"the run folder {path}", error) from error
    try:
        # Some network file systems cannot lock a folder at all.
        with suppress(OSError):
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise BadInput(
                    f"another run is writing to {path}. Wait for it, or give each run its own "
                    "--out; `vram-harness merge` joins shards."
                ) from None
        yield
    finally:
        os.close(descriptor)


def _safe(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.=,+-]+", "_", name).strip("._")[:80] or "case"


def _fresh(parent: Path, name: str) -> Path:
    try:
        (parent / name).mkdir()
    except FileExistsError:
        return Path(tempfile.mkdtemp(prefix=f"{name}-", dir=parent))
    return parent / name


def _set_aside_earlier_run(path: Path, stamp: str) -> None:
    if (path / "run.json").exists():
        names = ("cases", "probes", "searches", "confirmation", "repeats", "shard.json", "run.json")
        _set_aside(path, stamp, [path / name for name in names if (path / name).exists()])


def _set_aside(path: Path, label: str, entries: list[Path]) -> None:
    (path / "earlier").mkdir(exist_ok=True)
    target = _fresh(path / "earlier", label)
    for entry in entries:
        entry.rename(target / entry.name)


def _read_json(file: Path) -> object:
    try:
        return json.loads(decode(file.read_bytes()))
    except (OSError, ValueError, RecursionError) as error:
        raise BadInput(f"{file} is damaged: {error}. Restore it, or run again.") from error


def replace_file(file: Path, text: str) -> None:
    """A reader sees the old file or the new one, never half of either."""
    draft = file.with_name(f".{file.name}.{os.getpid()}")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        draft.write_text(text + "\n", encoding="utf-8")
        draft.replace(file)
    except OSError as error:
        draft.unlink(missing_ok=True)
        raise MachineFault(f"cannot write {file}: {error.strerror}") from error
