"""Whole jobs, from a matrix to a stored run. The command line calls these too."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from harness.cluster.scratch import Scratch
from harness.compare.baseline import Baseline
from harness.compare.comparison import compare
from harness.compare.expectations import exit_code
from harness.errors import BadInput, ExitCode
from harness.matrix import Case, Matrix, load_matrix
from harness.matrix.location import sample
from harness.matrix.questions import Question, declared, distinct
from harness.report import wording
from harness.report.progress import LiveProgress
from harness.report.terminal import console, text
from harness.results.changes import Comparison
from harness.results.folder import RunFolder, open_run
from harness.results.model import BoundarySearch, Invocation, ParamsBisect, RevisionBisect, Run
from harness.run.boxes import Sessions
from harness.run.reruns import hold_against, learn_noise
from harness.run.runner import Runner
from harness.run.session import Options, Session
from harness.run.sharding import Shard, share, taking, tasks_of
from harness.search import boundary, params
from harness.search.commits import Commits
from harness.search.difference import Difference, check_metric
from harness.search.releases import Releases, version_parameter
from harness.search.revisions.bisection import bisect
from harness.search.revisions.borrowing import Borrowing, engine_of
from harness.search.revisions.build import Build
from harness.search.revisions.checkouts import Checkouts
from harness.search.revisions.history import History
from harness.search.revisions.repository import Repository
from harness.search.revisions.runner import RevisionRunner, at_revisions
from harness.search.revisions.worktree import Patch
from harness.workloads.checkout import Checkout
from harness.workloads.planner import Planner


@dataclass(frozen=True)
class Gate:
    baseline: Baseline | None = None
    force: bool = False
    repeat: int = 1
    #: The ids that other shards run. They are not missing from this one.
    elsewhere: frozenset[str] = frozenset()
    strict: bool = False


def run_matrix(
    matrix: Matrix | Path | str,
    options: Options = Options(),
    *,
    k: str | None = None,
    baseline: Run | Path | str | None = None,
    force: bool = False,
    strict: bool = False,
    repeat: int = 1,
    shard: str | None = None,
    gpus: str | None = None,
    repo: Path | str = ".",
    revs: Sequence[str] = (),
    build: str | None = None,
    borrow: str | None = None,
    apply: Sequence[str] = (),
    on_finish: Callable[[Run], None] | None = None,
) -> Run:
    """Runs the cases and declared boundaries. An OOM or a regression is a result, not an error.

    `on_finish` gets the saved run, also when Ctrl-C or a fault cuts it short.
    """
    if isinstance(baseline, Path | str) and options.out:
        own = Path(options.out).resolve()
        if Path(baseline).resolve() in (own, own / "run.json"):
            raise BadInput(f"--out {options.out} would replace the baseline; name another folder")
    matrix = _loaded(matrix)
    if revs:
        repository = Repository.open(Path(repo).expanduser())
        commits = {name: repository.resolve(name, "--rev") for name in revs}
        making = _making(
            repository, matrix.cases[0], [*commits.values()], options, build, borrow, apply
        )
        matrix = at_revisions(matrix, list(commits))
    elif build or borrow or apply or Path(repo) != Path():
        raise BadInput(
            "--repo, --build, --borrow and --apply are for the commits that --rev names; add one"
        )
    selected = {case.id: case for case in matrix.select(k)}
    tasks = share(taking(tasks_of(list(selected.values())), gpus), Shard.parse(shard))
    cases = [task.case for task in tasks]
    questions = [question for task in tasks for question in task.questions]
    ends = [case for question in questions for case in question.ends]
    # With more shards than cases, some have nothing to compare.
    base = _baseline(baseline) if baseline and cases else None
    gate = Gate(base, force, repeat, frozenset(selected if shard or gpus else ()), strict)
    progress = LiveProgress(console(stderr=True), None if ends else len(cases) * repeat)
    with ExitStack() as stack:
        built, others = ([], [*cases, *ends]) if revs else (cases, ends)
        if not cases:  # An empty shard is of the same kind as the rest, so that they merge.
            others = [case for case in selected.values() if case.box][:1]
        runner = stack.enter_context(
            _runner(matrix, matrix.name, options, built, others, progress, len(cases))
        )
        if revs:
            scratch = stack.enter_context(closing(Scratch()))
            runner = RevisionRunner(
                runner, Checkouts(repository, scratch.path, options.python, *making), commits
            )
        if not matrix.overridden:
            runner.folder.set_aside_all_but({case.id for case in matrix.cases})
        if shard or gpus:
            runner.folder.save_roster({name: case.params for name, case in selected.items()})
        if kept := sum(runner.kept(case) is not None for case in cases):
            console(stderr=True).print(f"Keeping the earlier results of {kept} of them")
        return run_cases(runner, cases, progress, gate, questions, on_finish)


def compare_runs(
    base: Run | Path | str, new: Run | Path | str, force: bool = False, strict: bool = False
) -> Comparison:
    """Holds a run against an earlier run or a baseline file."""
    return compare(_baseline(base), new if isinstance(new, Run) else open_run(new), force, strict)


def find_boundaries(
    matrix: Matrix | Path | str,
    param: str | None = None,
    between: tuple[Any, Any] | None = None,
    options: Options = Options(),
    *,
    k: str | None = None,
    step: Any = None,
    repeat: int | None = None,
) -> list[BoundarySearch]:
    """Finds where each case stops fitting, by default along the matrix's declared boundaries."""
    matrix = _loaded(matrix)
    cases = matrix.select(k)
    if param and between:
        questions = distinct(Question.of(case, param, *between, step) for case in cases)
    elif param or between or step or not (questions := declared(cases)):
        raise BadInput("say what to search, with --param KEY --between LO HI")
    questions = [replace(question, repeat=repeat or question.repeat) for question in questions]
    ends = [case for question in questions for case in question.ends]
    with open_search(matrix, "boundary", options, ends) as runner:
        return boundary.answer(runner, questions, options.jobs)


def bisect_params(
    matrix: Matrix | Path | str,
    good: Mapping[str, Any],
    bad: Mapping[str, Any],
    options: Options = Options(),
    *,
    k: str | None = None,
    metric: str | None = None,
    margin: int | str = 0,
) -> ParamsBisect:
    """Finds which settings turn good into bad, and each smallest way back."""
    check_metric(metric)
    matrix = _loaded(matrix)
    room = params.read_margin(margin)
    # A matrix's axis is no choice between cases once both sides set it.
    case = one_case(matrix, k, apart_from=[name for name in good if name in bad])
    with open_search(matrix, "params", options, Difference.of(case, good, bad).ends) as runner:
        return params.bisect_params(runner, case, good, bad, metric, room, options.jobs)


def bisect_commits(
    matrix: Matrix | Path | str,
    repo: Path | str,
    good: str,
    bad: str,
    options: Options = Options(),
    *,
    k: str | None = None,
    metric: str | None = None,
    fit: Sequence[str] = (),
    build: str | None = None,
    borrow: str | None = None,
    apply: Sequence[str] = (),
) -> RevisionBisect:
    """Finds the commits that made memory worse, and the lines that grew."""
    matrix = _loaded(matrix)
    case, repository = one_case(matrix, k), Repository.open(Path(repo).expanduser())
    ends = [repository.resolve(good, "--good"), repository.resolve(bad, "--bad")]
    making = _making(repository, case, ends, options, build, borrow, apply)
    with closing(Scratch()) as scratch:
        history = Commits(repository, good, bad, scratch.path, options.python, *making)
        return bisect_history(
            matrix, case, history, str(repository.root), metric, read_fit(case, fit), options
        )


def bisect_releases(
    matrix: Matrix | Path | str,
    package: str,
    good: str,
    bad: str,
    options: Options = Options(),
    *,
    k: str | None = None,
    metric: str | None = None,
    fit: Sequence[str] = (),
) -> RevisionBisect:
    """Finds the releases of a package that made memory worse, or better."""
    matrix = _loaded(matrix)
    parameter = version_parameter(matrix.path, package)
    case = one_case(matrix, k, apart_from=[parameter] if parameter else [])
    history = Releases(package, good, bad, case, parameter, local=not options.ray_address)
    return bisect_history(matrix, case, history, package, metric, read_fit(case, fit), options)


def bisect_history(
    matrix: Matrix,
    case: Case,
    history: History,
    subject: str,
    metric: str | None,
    fit: Mapping[str, Any],
    options: Options,
) -> RevisionBisect:
    check_metric(metric)
    ours = options.out is None or not Path(options.out).exists()
    # A revision's workload exists only once it is checked out, so it cannot be checked before.
    with open_search(matrix, history.kind, options, [], [case, case.with_params(fit)]) as runner:
        if ours:  # It is often inside the repository, whose status must not change.
            runner.folder.append(runner.folder.path / ".gitignore", b"*\n")
        return bisect(runner, history, subject, case, metric, fit, options.jobs)


def one_case(matrix: Matrix, keyword: str | None, apart_from: Sequence[str] = ()) -> Case:
    """The case that a bisect follows."""
    cases = [case.apart_from(apart_from) for case in matrix.select(keyword)]
    if len(ids := list(dict.fromkeys(case.id for case in cases))) > 1:
        raise BadInput(
            f"a bisect follows one case, and there are {len(ids)}. "
            f"Choose with -k or --set from {sample(ids)}"
        )
    return cases[0]


def read_fit(case: Case, assignments: Sequence[str]) -> dict[str, Any]:
    """The setting that `--fit` gives."""
    fit = dict(case.read_setting(assignment, "--fit") for assignment in assignments)
    if idle := [name for name in fit if not case.receives(name)]:
        raise BadInput(f"--fit: the workload never receives {idle[0]!r}; name one that it does")
    return fit


def run_cases(
    runner: Runner,
    cases: Sequence[Case],
    progress: AbstractContextManager[object],
    gate: Gate = Gate(),
    questions: Sequence[Question] | None = None,
    on_finish: Callable[[Run], None] | None = None,
) -> Run:
    """Runs, repeats, searches and compares. What has finished is saved however that ends."""
    comparison = None
    try:
        with progress:
            if exit_code(runner.run(cases)) != ExitCode.MACHINE_FAULT:
                learn_noise(runner, cases, gate.repeat)
                searches = boundary.answer(
                    runner, declared(cases) if questions is None else questions
                )
                if gate.baseline:
                    comparison = hold_against(
                        gate.baseline, runner, cases, searches, gate.force, gate.strict
                    )
                    missing = comparison.missing_cases
                    comparison.missing_cases = [m for m in missing if m not in gate.elsewhere]
    finally:
        results = [runner.results.get(c.id) or runner.unfinished(c) for c in cases]
        runner.folder.run.comparison = comparison
        run = runner.folder.finish(results)
        if on_finish:
            on_finish(run)
    return run


@contextmanager
def open_search(
    matrix: Matrix, name: str, options: Options, ends: Sequence[Case], unbuilt: Sequence[Case] = ()
) -> Iterator[Runner]:
    """A runner in a run folder of its own, which is saved however the search ends."""
    errors = console(stderr=True)
    progress = LiveProgress(errors, None)
    with _runner(matrix, f"{matrix.name}-{name}", options, ends, unbuilt, progress, None) as runner:
        try:
            with progress:
                yield runner
        except KeyboardInterrupt:
            errors.print(
                text(f"To continue, add --resume --out {runner.folder.path}"), soft_wrap=True
            )
            raise
        finally:
            runner.folder.finish(runner.folder.run.cases)


def announce(session: Session | Sessions, folder: RunFolder, count: int | None) -> None:
    """Says which GPUs are used. A search has no count."""
    errors = console(stderr=True)
    if session.notice:
        errors.print(text(session.notice, "yellow"))
    doing = "Searching" if count is None else f"Running {wording.plural(count, 'case')}"
    errors.print(text(f"{doing} on {wording.hardware(folder.run)}"))


@contextmanager
def _runner(
    matrix: Matrix,
    name: str,
    options: Options,
    cases: Sequence[Case],
    others: Sequence[Case],
    progress: LiveProgress,
    count: int | None,
) -> Iterator[Runner]:
    """Refuses what cannot start before it makes a folder. `others` need only fit the box."""
    with ExitStack() as stack:
        sessions = Sessions(options, matrix, [*cases, *others], stack)
        sessions.check_fits([*cases, *others])
        matrix.check_cards(sessions.cards)
        matrix.check_models([*cases, *others])
        checkout = Checkout.around(Path.cwd())
        planner = Planner(
            checkout, options.python, stacks=options.stacks, machines=sessions.identities
        )
        sessions.check_workloads(cases, planner)
        out = Path(options.out) if options.out else None
        about = (out, name, sessions.label, sessions.first.emulated)
        with RunFolder.held(*about, options.resume, any_box=sessions.named) as folder:
            folder.run.invocation = Invocation(
                matrix=checkout.relative(matrix.path),
                settings=list(matrix.overrides),
                emulate=options.emulate,
                python=str(options.python) if options.python else None,
            )
            announce(sessions, folder, count)
            pool, pools = sessions.first.pool, sessions.pools
            yield Runner(pool, folder, planner, progress, pools=pools, seats=sessions.seats)


def _making(
    repository: Repository,
    case: Case,
    commits: Sequence[str],
    options: Options,
    build: str | None,
    borrow: str | None,
    apply: Sequence[str],
) -> tuple[Build | None, list[Patch], Borrowing | None]:
    """How each commit is made ready to run."""
    other = (
        "--build"
        if build
        else "--python or the workload's `python`"
        if options.python or case.workload.python
        else None
    )
    if borrow and other:
        raise BadInput(
            f"--borrow makes its own environments, so it cannot go with {other}; drop one"
        )
    installs_itself = any(
        "{checkout}" in line or "{commit}" in line for line in case.workload.requires
    )
    if not other and not installs_itself:
        borrow = borrow or engine_of(repository, commits[-1])
    patches = [Patch.read(name, repository) for name in apply]
    borrowing = Borrowing(borrow, repository, case, commits) if borrow else None
    return Build(build, case) if build else None, patches, borrowing


def _loaded(matrix: Matrix | Path | str) -> Matrix:
    return matrix if isinstance(matrix, Matrix) else load_matrix(matrix)


def _baseline(given: Run | Path | str) -> Baseline:
    return Baseline.of(given) if isinstance(given, Run) else Baseline.load(Path(given))
