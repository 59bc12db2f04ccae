"""The `vram` fixture and marker."""

import io
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import pytest

from harness.cluster.leases import Lease, Scope
from harness.emulator import parse_box
from harness.errors import BadInput, HarnessError, MachineFault
from harness.gpus.choice import GpuChoice
from harness.gpus.inventory import Gpu
from harness.matrix import Case, Matrix, load_matrix
from harness.pytest_plugin import INCONCLUSIVE, INTERNAL_ERROR, MACHINE_FAULT, MEETING
from harness.pytest_plugin.client import ask, options_of
from harness.pytest_plugin.messages import Describe, Description, HostCrashed, Work
from harness.pytest_plugin.work import run_declared, run_one, run_unjudged
from harness.report.comparison import comparison_block
from harness.report.terminal import case_details, console
from harness.results.changes import Comparison
from harness.results.model import CaseResult
from harness.run.boxes import own_choice

if TYPE_CHECKING:
    from harness.results.model import BoundarySearch, ParamsBisect

_T = TypeVar("_T")


class Vram:
    """Cases are chosen with `case`, and run on whichever GPUs are free, or the test's own."""

    def __init__(self, item: pytest.Item, group: str, box: str | None = None) -> None:
        self._item = item
        self._group = group
        self._options = options_of(item.config)
        self._scope: Scope | None = None
        #: By matrix file, since each names its own box.
        self._choices: dict[str, GpuChoice] = {}
        self._runs: Counter[str] = Counter()
        with self._plain_errors():
            self._choice = self._options.choice()
            self._pinned = bool(box)
            if box:
                if self._choice.decide() is None:
                    _skip(f"needs an emulated {box}, and this run uses real GPUs")
                self._choice = GpuChoice(parse_box(box, item.path.parent), forced=True)

    @property
    def gpus(self) -> tuple[Gpu, ...]:
        """Those that the test holds, or else the whole box. Each has a `name` and `total` bytes."""
        gpus = self._describe(self._choice).machine.gpus
        return tuple(gpu for gpu in gpus if not self._scope or gpu.uuid in self._scope.gpus)

    @property
    def emulated(self) -> bool:
        return self._describe(self._choice).machine.emulated

    def case(self, matrix: str | Path, k: str | None = None, **params: Any) -> Case:
        """The one case that `k` selects, with `params` changed. Paths start at the test's file."""
        with self._plain_errors():
            loaded = load_matrix(
                self._item.path.parent / matrix, self._item.config.option.vram_set or ()
            )
            cases = self._adopt(loaded).select(k)
            if len(cases) > 1:
                names = "".join(f"\n  {case.id}" for case in cases[:10])
                raise BadInput(f"{matrix} has {len(cases)} such cases; choose one with k={names}")
            return cases[0].with_params(params) if params else cases[0]

    def _adopt(self, matrix: Matrix) -> Matrix:
        """Its cases will run on the box that it names, where nothing else decides that."""
        if matrix.cases and not self._pinned:
            self._choices[matrix.cases[0].plan.at.source] = self._options.choice(matrix)
        return matrix

    def run(self, case: Case, **params: Any) -> CaseResult:
        """An OOM is a result, not an exception."""
        return self._run(run_unjudged, case, params)

    def run_declared(self, matrix: Matrix, case: Case) -> tuple[CaseResult, Comparison | None]:
        """A case as its matrix has it, with its boundaries, and against `--baseline` if given."""
        baseline = self._item.config.option.vram_baseline
        with self._plain_errors():
            self._adopt(matrix)
            result, comparison = self._work(run_declared, case, baseline and Path(baseline))
            return self._conclusive(_unless_skipped(result)), comparison

    def check(self, case: Case, **params: Any) -> CaseResult:
        """Like `run`, but fails the test on an unexpected status or a broken budget."""
        result = self._run(run_one, case, params)
        if result.findings:
            pytest.fail("; ".join(finding.message for finding in result.findings), pytrace=False)
        return result

    def record(self, *argv: str | Path, gpus: int | None = None) -> CaseResult:
        """Measure one command, on all the test's GPUs or else one."""
        count = gpus or (len(self._scope.gpus) if self._scope else 1)
        return self.run(Case.for_command([str(word) for word in argv], count, Path.cwd()))

    def boundary(
        self, case: Case, param: str, low: Any, high: Any, step: Any = None, repeat: int = 1
    ) -> "BoundarySearch":
        from harness.search.boundary import find_boundary

        return self._work(find_boundary, case, param, low, high, step, repeat)

    def bisect_params(
        self,
        case: Case,
        good: Mapping[str, Any],
        bad: Mapping[str, Any],
        metric: str | None = None,
        margin: int = 0,
    ) -> "ParamsBisect":
        from harness.search.params import bisect_params

        return self._work(bisect_params, case, dict(good), dict(bad), metric, margin)

    @contextmanager
    def hold(self, count: int) -> Iterator[None]:
        """Lease GPUs to this test, and point its subprocesses at them."""
        with self._plain_errors():
            found = self._ask(Describe(self._choice, for_subprocesses=True))
            if found.lock_dir is None:
                _skip("a test can hold GPUs only on its own machine, not on a Ray cluster")
            _skip_if_too_few(count, found)
            lease = Lease(found.lock_dir, [gpu.uuid for gpu in found.machine.gpus], count)
        meeting = self._item.config.stash[MEETING][0]
        try:
            while not lease.wait(1):
                pass
            with (
                tempfile.TemporaryDirectory(dir=meeting) as locks,
                pytest.MonkeyPatch.context() as patch,
            ):
                self._scope, self._pinned = Scope(tuple(lease.gpus), Path(locks)), True
                visible = ",".join(gpu.selector for gpu in self.gpus)
                order = {"CUDA_DEVICE_ORDER": "PCI_BUS_ID", "CUDA_VISIBLE_DEVICES": visible}
                for name, value in (found.environment | order).items():
                    patch.setenv(name, value)
                yield
        finally:
            lease.release()

    def _run(
        self, function: Callable[..., CaseResult], case: Case, params: dict[str, Any]
    ) -> CaseResult:
        with self._plain_errors():
            result = _unless_skipped(
                self._work(function, case.with_params(params) if params else case)
            )
        self._item.add_report_section("call", f"vram {result.id}", describe(result))
        return self._conclusive(result)

    def _conclusive(self, result: CaseResult) -> CaseResult:
        """Skips the test if the emulator could not run its case."""
        if result.failure and result.inconclusive:
            self._item.user_properties.append((INCONCLUSIVE, True))
            _skip(f"inconclusive: {result.failure.message} {result.emulator_limit}")
        return result

    def _work(self, function: Callable[..., _T], case: Case, *arguments: Any) -> _T:
        with self._plain_errors():
            choice = self._choice_for(case)
            if self._scope and case.gpus > len(self._scope.gpus):
                raise BadInput(f"{case.id} needs {case.gpus} GPUs; raise the test's vram(gpus=)")
            _skip_if_too_few(case.gpus, self._describe(choice))
            # A case that a test runs twice keeps both results.
            self._runs[case.id] += 1
            group = self._group + (f"#{n}" if (n := self._runs[case.id]) > 1 else "")
            result: _T = self._ask(Work(choice, self._scope, group, function, case, arguments))
            return result

    def _choice_for(self, case: Case) -> GpuChoice:
        if not case.box:
            return self._choices.get(case.plan.at.source, self._choice)
        choice = own_choice(case, self._options)
        if self._pinned and choice.box != self._choice.decide():
            raise BadInput(
                f"case {case.id} has box={case.box}, and the test's vram marker ties it to other "
                "GPUs. Remove one of them."
            )
        return choice

    def _describe(self, choice: GpuChoice) -> Description:
        with self._plain_errors():
            description: Description = self._ask(Describe(choice))
            return description

    def _ask(self, request: object) -> Any:
        return ask(self._item.config, request)

    @contextmanager
    def _plain_errors(self) -> Iterator[None]:
        try:
            yield
        except HarnessError as error:
            if isinstance(error, MachineFault):
                self._item.user_properties.append((MACHINE_FAULT, True))
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        except HostCrashed:
            self._item.user_properties.append((INTERNAL_ERROR, True))
            raise


@contextmanager
def open_vram(item: pytest.Item) -> Iterator[Vram]:
    marker = item.get_closest_marker("vram")
    wishes: dict[str, Any] = {}
    if marker:
        wishes = dict(zip(("gpus", "box"), marker.args, strict=False), **marker.kwargs)
    count = wishes.get("gpus")
    if set(wishes) - {"gpus", "box"} or not (
        count is None or (isinstance(count, int) and count > 0)
    ):
        pytest.fail("write vram(gpus=N), with N at least 1, or vram(box='1xL4')", pytrace=False)
    vram = Vram(item, item.nodeid, wishes.get("box"))
    with vram.hold(count) if count else ExitStack():
        yield vram


def describe(result: CaseResult, comparison: Comparison | None = None) -> str:
    """The diagnosis, and the tables of ranks, phases and graphs."""
    text = io.StringIO()
    out = console(text)
    out.print(f"{result.status} on {'emulated' if result.emulated else 'real'} GPUs")
    for part in case_details(result, detail=True):
        out.print(part)
    for change in comparison.cases + comparison.boundaries if comparison else ():
        out.print(f"\nAgainst the baseline: {change.verdict}", comparison_block(change))
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())


def _skip(reason: str) -> NoReturn:
    # Reported at the user's test, and not at this line.
    raise pytest.skip.Exception(reason, _use_item_location=True)


def _skip_if_too_few(count: int, found: Description) -> None:
    if count > (there := len(found.machine.gpus)):
        _skip(f"needs {count} GPUs, and this box has {there}")


def _unless_skipped(result: CaseResult) -> CaseResult:
    if result.status == "skipped":
        raise MachineFault("; ".join(result.notes))
    return result
