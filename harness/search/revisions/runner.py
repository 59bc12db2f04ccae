"""`run --rev`: runs each case of a matrix at the commits that were named."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from harness.cache import key_of
from harness.errors import BadInput
from harness.matrix import Case, Matrix
from harness.matrix.labels import label
from harness.matrix.parameters import Setting
from harness.results.failure import Failure
from harness.results.model import CaseResult, Environment
from harness.run.runner import Runner, Turn
from harness.search.releases import pinning_parameter
from harness.search.revisions.checkouts import Checkouts
from harness.search.revisions.history import Unusable
from harness.search.revisions.launcher import read_revision
from harness.search.revisions.worktree import PatchFailed
from harness.workloads.planner import Planner

REV = "rev"


def at_revisions(matrix: Matrix, names: Sequence[str]) -> Matrix:
    """The matrix with one more axis. A case's revisions stay next to each other."""
    if any(REV in case.settings for case in matrix.cases):
        raise BadInput(
            f"--rev sets the parameter `{REV}`, which {matrix.path} has too; rename that"
        )
    cases = [
        replace(
            case,
            settings=case.settings | {REV: Setting(name, label(name), case.plan.at)},
            named=case.named | {REV},
        )
        for case in matrix.cases
        for name in names
    ]
    return replace(matrix, cases=cases, overridden=True)


@dataclass(frozen=True)
class _ByCommit(Planner):
    """A branch's name stays while its commit moves, and a work tree's path is new each time."""

    commit_keys: Mapping[str, str] | None = None

    def fingerprint(self, case: Case) -> str:
        assert self.commit_keys
        what = (case.id, case.params, case.workload, case.base, self.python, self.stacks)
        return key_of(what, self.machine_of(case), self.commit_keys[case.params[REV]])


class RevisionRunner(Runner):
    def __init__(self, plain: Runner, checkouts: Checkouts, commits: Mapping[str, str]) -> None:
        """`commits` has the hash of each revision, by the name that the user gave."""
        keys = {
            name: key_of(commit, checkouts.identity, checkouts.wheels(commit))
            for name, commit in commits.items()
        }
        planner = _ByCommit(**vars(plain.planner), commit_keys=keys)
        super().__init__(
            plain.pool, plain.folder, planner, plain.watcher, pools=plain.pools, seats=plain.seats
        )
        self._checkouts, self._commits = checkouts, commits

    def kept(self, case: Case) -> CaseResult | None:
        return super().kept(self._with_borrowed_version(case))

    def _run(self, case: Case, turn: Turn) -> CaseResult:
        return super()._run(self._with_borrowed_version(case), turn)

    def _with_borrowed_version(self, case: Case) -> Case:
        """The matrix's pin gives way to the wheel, so `expect` and the result must not go by it."""
        wheel = self._checkouts.wheels(self._commits[case.params[REV]])[0]
        package, _, version = (wheel or "").partition("==")
        name = pinning_parameter(case.workload.requires, package)
        if not name or name in case.named:  # It is in the case's id.
            return case
        setting = Setting(version, label(version), case.plan.at)
        return replace(case, settings=case.settings | {name: setting})

    def _launch(self, case: Case, folder: Path, turn: Turn) -> CaseResult:
        commit = self._commits[case.params[REV]]
        turn = Turn(turn.queued)  # It keeps its seat, since it may launch again.
        failed: list[CaseResult] = []
        for wheel in self._checkouts.wheels(commit):
            if failed:  # Its files would be taken for this launch's.
                aside = folder.with_name(f".{folder.name}")
                folder.rename(aside)
                folder.mkdir()
                aside.rename(folder / "first-try")
            result = self._at(commit, wheel, case, folder, turn)
            if result.status != "error":
                return result
            failed.append(result)
        return failed[-1]

    def _at(
        self, commit: str, wheel: str | None, case: Case, folder: Path, turn: Turn
    ) -> CaseResult:
        log = folder / "logs" / "build.log"
        log.parent.mkdir(parents=True, exist_ok=True)
        try:
            with self._checkouts.prepare(commit, case, log, self.is_cancelled, wheel) as ready:
                planner = replace(ready.planner, stacks=self.planner.stacks, borrowed=wheel)
                shown = replace(ready.case, settings=case.settings, named=case.named)
                result = Runner._launch(self.using(planner), shown, folder, turn)
        except PatchFailed as error:
            raise BadInput(f"--apply: {error} to {case.params[REV]}; rebase it") from error
        except Unusable as error:
            machine = self.pool_for(case).machines[0]
            card = {"gpu": machine.gpus[0].name, "gpu_bytes": machine.gpus[0].total}
            where = {"emulated": machine.emulated, "driver": machine.driver, "host": machine.host}
            return CaseResult(
                id=case.id,
                params=case.params,
                status="error",
                emulated=machine.emulated,
                failure=Failure(kind="not_memory", message=str(error), evidence="exit"),
                environment=Environment.model_validate(
                    {**card, **where, "commit": commit, "box": case.box}
                ),
            )
        if result.status != "error" and not ready.handed_over and not read_revision(folder):
            raise BadInput(
                f"at {case.params[REV]}, the workload read nothing of the commit under test, so "
                f"every one would measure the same. {self._checkouts.unseen_advice}"
            )
        return result
