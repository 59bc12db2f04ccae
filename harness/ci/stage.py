"""What the user asked `pipeline` for, and the lanes that follow from it."""

import hashlib
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path

from harness.emulator import parse_box
from harness.errors import BadInput
from harness.matrix import Matrix, load_matrix
from harness.run.sharding import Task, tasks_of
from harness.workloads.checkout import Checkout

_FLAGS = {"keyword": "-k", "settings": "--set", "queues": "--queue", "branches": "--branch"}


def workspace(key: str, ci: str = "buildkite") -> Path:
    """Where a lane's files go, in the checkout and among the build's artifacts."""
    if not re.fullmatch(r"[\w-]+", key, re.ASCII):
        raise BadInput(f"{key!r} is not a key: use letters, digits, - and _")
    return Path("vram-runs", ci, key)


@dataclass(frozen=True)
class Lane:
    """One matrix on one kind of GPU. It has its own baseline, run and annotation."""

    key: str
    matrix: Matrix
    tasks: list[Task]
    #: None on real GPUs.
    box: str | None
    ci: str = "buildkite"

    @property
    def title(self) -> str:
        return f"{self.matrix.name}, {'emulated' if self.box else 'real'}"

    @property
    def folder(self) -> Path:
        return workspace(self.key, self.ci)

    @property
    def merged(self) -> Path:
        """The gate's run folder, of all the shards."""
        return self.folder / "work"


@dataclass(frozen=True)
class Stage:
    """Each field is the option of that name."""

    matrices: Sequence[Path]
    on: str = "both"
    queues: Sequence[str] = ()
    cpu_queue: str | None = None
    cases_per_shard: int = 8
    max_jobs: int = 500
    baselines: Path = Path(".buildkite/baselines")
    store: Path | None = None
    find_build: str | None = None
    step_template: Path | None = None
    key: str = "vram"
    harness: str = "vram-harness"
    python: str | None = None
    emulate: str | None = None
    build: str | None = None
    keyword: str | None = None
    settings: Sequence[str] = ()
    strict: bool = False
    install: str | None = None
    branches: Sequence[str] = ()
    ci: str = "buildkite"

    def __post_init__(self) -> None:
        if self.on not in ("emulated", "real", "both"):
            raise BadInput(f"--on {self.on}: expected emulated, real or both")
        if not re.fullmatch(r"[A-Za-z][\w-]{0,19}", self.key, re.ASCII):
            raise BadInput(f"--key {self.key}: expected up to 20 letters, digits, - and _")

    @cached_property
    def lanes(self) -> list[Lane]:
        lanes: dict[str, Lane] = {}
        for path in self.matrices:
            matrix = load_matrix(path, self.settings)
            tasks = tasks_of(matrix.select(self.keyword))
            for kind in self._kinds(tasks):
                key = f"{self.key}-{_slug(matrix.name)}-{kind}"
                # GitHub does not tell the names of jobs apart by case.
                known = key.lower() if self.ci == "github" else key
                if known in lanes:
                    other = lanes[known].matrix.path
                    raise BadInput(f"{other} and {path} are both named {matrix.name}; rename one")
                box = self._box(matrix, tasks) if kind == "emulated" else None
                lanes[known] = Lane(key, matrix, tasks, box, self.ci)
        return list(lanes.values())

    def queue_for(self, task: Task) -> tuple[int, str]:
        """The smallest queue that the task fits, and its machines' GPU count."""
        if not self.queues:
            return task.gpus, f"gpu-{task.gpus}"
        fitting = [queue for queue in self._queues.items() if queue[0] >= task.gpus]
        if not fitting:
            raise BadInput(
                f"case {task.case.id} takes {task.gpus} GPUs, and no --queue has as many; add one"
            )
        return min(fitting)

    def arguments(self, *names: str) -> list[str]:
        """These options, or else the whole stage, as a step must be given them."""
        words = [] if names else [self.in_checkout(path) for path in self.matrices]
        # The matrices are no option, and a step's command names the service.
        for field in fields(self)[1:-1]:
            value = getattr(self, field.name)
            if value != field.default and (field.name in names or not names):
                flag = _FLAGS.get(field.name, f"--{field.name.replace('_', '-')}")
                # A service's own folder is at the top, wherever `pipeline` was run.
                usual = value == Path(f".{self.ci}/baselines")
                if field.name in ("baselines", "step_template") and not usual:
                    value = self.in_checkout(value)
                elif field.name == "install":
                    value = self.source
                for each in value if isinstance(value, list | tuple) else [value]:
                    words += [flag] if each is True else [flag, str(each)]
        return words

    @property
    def source(self) -> str | None:
        """`--install` as a job must give it. A bare folder name would be looked up in the index."""
        if not (self.install and os.path.exists(self.install)):
            return self.install
        return os.path.join(".", self.in_checkout(Path(self.install))).removesuffix("/.")

    def refuse(self, *names: str) -> None:
        """For options that mean nothing to this service."""
        if given := self.arguments(*names):
            raise BadInput(f"{given[0]} does not go with --ci {self.ci}; leave it out")

    def in_checkout(self, path: Path) -> str:
        """Steps start at the top of the checkout, which each agent keeps somewhere else."""
        whole = Path(os.path.abspath(path))
        text = str(whole.relative_to(self._root) if whole.is_relative_to(self._root) else whole)
        return f"./{text}" if text.startswith("-") else text

    @cached_property
    def _root(self) -> Path:
        return Checkout.around(Path.cwd()).path

    @cached_property
    def _queues(self) -> dict[int, str]:
        queues: dict[int, str] = {}
        for text in self.queues:
            match = re.fullmatch(r"([1-9]\d{0,3})=(.+)", text)
            if not match:
                raise BadInput(f"--queue {text}: expected GPUS=NAME, as in 4=gpu-large")
            if queues.setdefault(int(match[1]), match[2]) != match[2]:
                raise BadInput(f"--queue names two queues for {match[1]} GPUs; keep one")
        return queues

    def _kinds(self, tasks: Sequence[Task]) -> Sequence[str]:
        """Cases that have a box of their own have no place on real GPUs."""
        boxed = [task.case for task in tasks if task.case.box]
        if self.on == "emulated" or (self.on == "both" and len(boxed) == len(tasks)):
            return ["emulated"]
        if boxed:
            raise BadInput(
                f"case {boxed[0].id} has box={boxed[0].box}, which is always emulated. Pass --on "
                "emulated, or leave it out with -k or --set box=null."
            )
        return ["emulated", "real"] if self.on == "both" else ["real"]

    def _box(self, matrix: Matrix, tasks: Sequence[Task]) -> str:
        """As `--emulate` takes it. Services set CI, under which nothing is emulated unasked."""
        text = self.emulate or matrix.emulate
        base = Path.cwd() if self.emulate else matrix.path.parent
        count = parse_box(text, base).count
        ends = (end for task in tasks for question in task.questions for end in question.ends)
        matrix.check_fits([*(task.case for task in tasks), *ends], count)
        profile = base / re.sub(r"^\d+\s*.\s*", "", text.strip())
        if profile.is_file():
            return f"{count}x{os.path.join('.', self.in_checkout(profile))}"
        return text


def _slug(name: str) -> str:
    """Keys, and annotations' contexts, are at most 100 plain characters."""
    plain = re.sub(r"[^\w-]+", "-", name, flags=re.ASCII).strip("-")[:40]
    digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:6]
    return plain if plain == name else f"{plain}-{digest}"
