"""Makes any commit ready to run, in a work tree of our own."""

import itertools
import os
import shutil
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from harness.cache import key_of
from harness.errors import BadInput
from harness.matrix import Case, Workload
from harness.packages.borrowed import lend
from harness.packages.environments import interpreter_for
from harness.search.revisions.borrowing import Borrowing
from harness.search.revisions.build import Build, Overlay
from harness.search.revisions.history import Prepared, Unusable, labelled
from harness.search.revisions.relocation import (
    PYTHON,
    Relocation,
    homes,
    pinned,
    probe_order,
    with_workload,
)
from harness.search.revisions.repository import Repository
from harness.search.revisions.worktree import Patch, Worktree
from harness.workloads.checkout import Checkout
from harness.workloads.planner import Planner


@dataclass
class _Slot:
    """Where one launch at a time has its commit."""

    tree: Worktree
    overlay: Overlay | None = None
    #: The commit and parameters of the last build that succeeded.
    built: object = None


class Checkouts:
    unseen_advice = (
        "Run a script from {checkout}, or import a package that the repository has at its root, "
        "in src/ or in python/. For one elsewhere, set `env: {PYTHONPATH: '{checkout}/DIR'}`."
    )

    def __init__(
        self,
        repository: Repository,
        scratch: Path,
        python: str | None,
        build: Build | None,
        patches: Sequence[Patch],
        borrowing: Borrowing | None = None,
    ) -> None:
        self.identity = key_of(build and build.template, [patch.diff.hex() for patch in patches])
        self.borrowing = borrowing
        self._repository = repository
        self._scratch = scratch.resolve()
        self._python = python
        self._build = build
        self._patches = patches
        self._idle: list[_Slot] = []
        self._lock = threading.Lock()
        self._serial = itertools.count()

    def wheels(self, revision: str) -> Sequence[str | None]:
        """The releases to borrow from, in the order in which to try them."""
        return self.borrowing.choices(revision) if self.borrowing else [None]

    @contextmanager
    def prepare(
        self,
        revision: str,
        case: Case,
        log: Path,
        cancelled: Callable[[], bool],
        wheel: str | None = None,
    ) -> Iterator[Prepared]:
        """`wheel` is the release to borrow from."""
        wanted = (revision, self._build and [case.params.get(n) for n in self._build.names])
        with self._slot(wanted) as slot:
            stale = slot.built != wanted
            if stale:
                slot.built = None
                slot.tree.switch(revision, self._patches)
            checkout = Checkout(slot.tree.path, revision)
            relocation = Relocation(
                self._repository.root, checkout.path, partial(self._repository.name_at, revision)
            )
            filled = relocation.workload(case.resolve(PYTHON, checkout.path, revision), case.base)
            planner = Planner(checkout, self._python, stacks=True)
            search_path = relocation.search_path(filled)

            if wheel:
                filled = self._borrow(wheel, filled, case, relocation)
            installed = not self._python and any(
                str(checkout.path) in line or revision in line for line in filled.requires
            )
            if installed:
                filled = self._install(filled, case)
            # The source would shadow an installed copy of itself, which has the compiled parts.
            folders = [] if installed else relocation.roots
            if self._build:
                if stale:
                    self._renew_overlay(slot, planner, with_workload(case, filled))
                assert slot.overlay
                python = slot.overlay.python
                if stale:
                    values = {"gpus": case.gpus, **case.params, "python": python}
                    values |= {"checkout": str(checkout.path), "commit": revision}
                    env = {name: text.replace(PYTHON, python) for name, text in filled.env.items()}
                    env["PYTHONPATH"] = os.pathsep.join(search_path)
                    self._build.run(values, checkout.path, slot.overlay, env, log, cancelled)
                    slot.built = wanted
                planner, filled = replace(planner, python=python), replace(filled, requires=[])
                folders = [slot.overlay.site, *relocation.roots]

            # What the matrix itself points at in the commit comes before our guesses.
            chosen = [Path(p) for p in search_path if Path(p).is_relative_to(checkout.path)]
            folders = [*filter(Path.is_dir, chosen), *folders]
            env = probe_order(homes(folders), [checkout.path, *folders], relocation)
            env["PYTHONPATH"] = os.pathsep.join(dict.fromkeys([*map(str, folders), *search_path]))
            ready = with_workload(case, replace(filled, env=filled.env | env))
            handed_over = installed or "commit" in case.placeholders or _names(filled, checkout)
            yield Prepared(labelled(ready, "commit", revision[:10]), planner, handed_over)

    @contextmanager
    def _slot(self, wanted: object) -> Iterator[_Slot]:
        with self._lock:
            self._idle.sort(key=lambda slot: slot.built == wanted)
            if self._idle:
                slot = self._idle.pop()
            else:
                folder = self._scratch / str(next(self._serial))
                slot = _Slot(Worktree(self._repository, folder / "checkout"))
        try:
            yield slot
        finally:
            with self._lock:
                self._idle.append(slot)

    def _borrow(self, wheel: str, filled: Workload, case: Case, tree: Relocation) -> Workload:
        assert self.borrowing
        package, _, version = wheel.partition("==")
        requires = pinned(filled.requires, package, version)
        try:
            python = interpreter_for(tuple(requires), case.base)
        except BadInput as error:
            raise Unusable(str(error)) from error
        lend(python, package, tree.roots, self.borrowing.tracked(wheel, tree.ours))
        return replace(filled, requires=requires, env=self.borrowing.variables | filled.env)

    def _install(self, filled: Workload, case: Case) -> Workload:
        requires = [*filled.requires, f"# {next(self._serial)}"]
        try:
            python = interpreter_for(tuple(requires), case.base)
        except BadInput as error:
            raise Unusable(str(error)) from error
        return replace(filled, requires=[], python=python)

    def _renew_overlay(self, slot: _Slot, planner: Planner, case: Case) -> None:
        if slot.overlay:
            shutil.rmtree(slot.overlay.path, ignore_errors=True)
        # Under a new name, since what is known about an interpreter is cached by its path.
        path = slot.tree.path.with_name(f"environment{next(self._serial)}")
        slot.overlay = Overlay.create(path, planner.launch(case, _ThisMachine()).python)


class _ThisMachine:
    def python(self, requires: tuple[str, ...], base: Path) -> str:
        return interpreter_for(requires, base) if requires else sys.executable


def _names(filled: Workload, checkout: Checkout) -> bool:
    """Whether the command names a part of the checkout, which need not be read by Python."""
    inside = Path(filled.cwd).is_relative_to(checkout.path)
    return any(
        str(checkout.path) in word
        or (inside and not os.path.isabs(word) and os.path.isfile(os.path.join(filled.cwd, word)))
        for word in filled.run
    )
