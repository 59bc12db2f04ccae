"""A matrix file to its cases."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from harness.errors import BadInput
from harness.matrix.axis import read_axis
from harness.matrix.boxes import BOX, read_box
from harness.matrix.cards import CardNames
from harness.matrix.case import Case
from harness.matrix.checks import check_case, check_gpus, check_model, check_placeholder_names
from harness.matrix.document import read_assignment, read_document
from harness.matrix.grid import Grid, Settings, identity, read_grid
from harness.matrix.location import Location, locate, suggest
from harness.matrix.parameters import Vocabulary
from harness.matrix.plan import Plan, read_plan
from harness.matrix.rules import (
    Condition,
    DeclaredBoundary,
    Expectation,
    Index,
    read_cards,
    read_condition,
)
from harness.matrix.selection import select
from harness.matrix.spec import MatrixSpec, find, read_spec


@dataclass(frozen=True)
class Matrix:
    name: str
    path: Path
    #: The box to emulate, as written.
    emulate: str
    cases: list[Case]
    locations: dict[str, Location] = field(repr=False)
    #: Whether `--set` changed it, so that its cases are not all the file's.
    overridden: bool = False
    #: The texts of `--set`.
    overrides: Sequence[str] = ()

    def select(self, text: str | None) -> list[Case]:
        """The cases that a `-k` expression names; all of them if it is empty."""
        return select(self.cases, text) if text and text.strip() else list(self.cases)

    def check_fits(self, cases: Iterable[Case], gpus: int) -> None:
        for case in cases:
            check_gpus(case, gpus)

    def check_cards(self, gpus: Iterable[tuple[str, str | None]]) -> None:
        """Refuse a `gpu` in `expect` that is unknown, and none of these cards or profiles."""
        known = CardNames(self.path.parent, self.emulate, gpus)
        for rule in self.cases[0].plan.expectations if self.cases else ():
            for card in rule.cards:
                known.require(card, rule.when.at)

    def check_models(self, cases: Iterable[Case]) -> None:
        """Fetch the configs of hub models and check against them; loading uses no network."""
        for case in cases:
            if case.workload.kind != "command":
                check_model(case, download=True)

    def error(self, key: str, message: str) -> BadInput:
        """An error that points at a top-level key."""
        return self.locations.get(key, Location(str(self.path))).error(message)


def load_matrix(path: Path | str, overrides: Sequence[str] = ()) -> Matrix:
    """Reads and checks a matrix file. `overrides` are the `KEY=VALUE` texts of `--set`."""
    path = Path(path)
    start = Location(str(path), 1)
    document = read_document(path)
    spec = read_spec(document, start)
    plan = read_plan(spec, document, path.absolute().parent, start)
    written = read_grid(spec, document, plan.vocabulary, start)
    changes = _read_overrides(overrides, written, plan.vocabulary)
    grid = written.overridden(changes)

    names = grid.names() | written.names()
    check_placeholder_names(plan.uses, names)
    excludes = _read_excludes(spec, plan.vocabulary, names, start)
    expectations = [
        _read_expectation(spec, index, plan, names, find(document, ("expect", index), start))
        for index in range(len(spec.expect))
    ]
    boundaries = [
        _read_boundary(spec, index, plan, names, find(document, ("boundaries", index), start))
        for index in range(len(spec.boundaries))
    ]
    plan = replace(plan, expectations=tuple(expectations), boundaries=tuple(boundaries))
    # A rule is a mistake only if it matches nothing both with and without --set.
    grids = [grid, written] if changes else [grid]
    crossed = [each.crossed() for each in grids]
    _require_matches(excludes, "exclude", (row for rows in crossed for row in rows), plan)
    cases = [_cases(plan, each, rows, excludes) for each, rows in zip(grids, crossed, strict=True)]
    if not cases[0]:
        cause = " once --set is applied" if changes else ""
        raise find(document, ("exclude",), start).error(
            f"exclude leaves no case to run{cause}; remove an entry"
        )
    rows = [case.settings for each in cases for case in each]
    _require_matches([rule.when for rule in expectations], "expect", rows, plan)
    _require_matches([rule.when for rule in boundaries], "boundary", rows, plan)

    for case in cases[0]:
        check_case(case)
        for rule in case.boundaries:
            read_axis(case, rule.param, rule.low, rule.high, rule.step, rule.when.at)
    locations = {str(key): key.at for key in document}
    name = spec.name or path.stem
    return Matrix(name, path, spec.emulate, cases[0], locations, bool(changes), tuple(overrides))


def _read_overrides(overrides: Sequence[str], grid: Grid, vocabulary: Vocabulary) -> Settings:
    changes: Settings = {}
    for override in overrides:
        key, value = read_assignment(override, "--set")
        changes |= vocabulary.settings({key: value}, key.at)
    known = [*grid.names(), *vocabulary.known(), *vocabulary.placeholders]
    for name, setting in changes.items():
        if name not in known and not vocabulary.understands(name):
            raise setting.at.error(f"the matrix has no parameter {name!r}. {suggest(name, known)}")
        if (
            name == BOX
            and setting.value is not None
            and BOX not in (*grid.names(), *vocabulary.placeholders)
        ):
            try:  # Only a matrix can make the name a command's own.
                read_box(setting.value)
            except ValueError as error:
                raise setting.at.error(f"{BOX}: {error}") from None
    return changes


def _read_excludes(
    spec: MatrixSpec, vocabulary: Vocabulary, names: dict[str, bool], start: Location
) -> list[Condition]:
    return [
        read_condition(entry, locate(entry, start), vocabulary, names) for entry in spec.exclude
    ]


def _read_expectation(
    spec: MatrixSpec, index: int, plan: Plan, names: dict[str, bool], at: Location
) -> Expectation:
    rule = spec.expect[index]
    cards = read_cards(rule.when["gpu"], locate(rule.when, at)) if "gpu" in rule.when else ()
    for card in cards:
        # Any other name may be that of a profile which only the command line gives.
        CardNames(plan.base, spec.emulate).refuse_misspelt(card, locate(rule.when["gpu"], at))
    when = {key: value for key, value in rule.when.items() if key != "gpu"}
    condition = read_condition(when, at, plan.vocabulary, names)
    return Expectation(condition, cards, rule.status, rule.kind)


def _read_boundary(
    spec: MatrixSpec, index: int, plan: Plan, names: dict[str, bool], at: Location
) -> DeclaredBoundary:
    rule = spec.boundaries[index]
    when = read_condition(rule.when, at, plan.vocabulary, names)
    low, high = rule.between
    return DeclaredBoundary(when, rule.param, low, high, rule.step, rule.repeat)


def _require_matches(
    conditions: list[Condition], section: str, rows: Iterable[Settings], plan: Plan
) -> None:
    index = Index(list(rows), plan.vocabulary)
    for condition in conditions:
        index.require_match(condition, section)


def _cases(
    plan: Plan, grid: Grid, crossed: list[Settings], excludes: list[Condition]
) -> list[Case]:
    index = Index(crossed, plan.vocabulary)
    dropped: set[int] = set()
    for condition in excludes:
        dropped |= index.matches(condition)
    axes = frozenset(grid.axes)
    kept = (row for position, row in enumerate(crossed) if position not in dropped)
    cases = {identity(row): Case(plan, row, axes) for row in kept}
    # An include that repeats a case adds nothing.
    for row, named, at in grid.included():
        cases.setdefault(identity(row), Case(plan, row, named, at))
    return list(cases.values())
