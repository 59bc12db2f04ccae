"""A matrix's parameters, and the combinations that they stand for."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from harness.matrix.location import Location, locate
from harness.matrix.parameters import Setting, Vocabulary
from harness.matrix.sizes import ELLIPSES
from harness.matrix.spec import MatrixSpec, find

MAX_CASES = 50_000

Settings = dict[str, Setting]


@dataclass(frozen=True)
class Grid:
    shared: Settings
    axes: dict[str, list[Setting]]
    includes: list[tuple[Settings, Location]]

    def crossed(self) -> list[Settings]:
        """Every combination of the axes, each with the shared parameters."""
        # With only includes, the shared parameters are not a case of their own.
        if self.includes and not self.axes:
            return []
        return [
            self.shared | dict(zip(self.axes, combination, strict=True))
            for combination in itertools.product(*self.axes.values())
        ]

    def included(self) -> Iterator[tuple[Settings, frozenset[str], Location]]:
        """Each extra case, the names that its id shows, and its line."""
        fixed = {name: axis[0] for name, axis in self.axes.items() if len(axis) == 1}
        for entry, at in self.includes:
            yield self.shared | fixed | entry, frozenset(fixed | entry), at

    def overridden(self, changes: Settings) -> "Grid":
        def apply(settings: Settings) -> Settings:
            return {name: changes.get(name, setting) for name, setting in settings.items()}

        return Grid(
            self.shared | changes,
            {
                name: [changes[name]] if name in changes else axis
                for name, axis in self.axes.items()
            },
            [(apply(entry), at) for entry, at in self.includes],
        )

    def names(self) -> dict[str, bool]:
        """Each parameter that is set anywhere, and whether any of its values is a list."""
        pairs = itertools.chain(
            self.shared.items(),
            ((name, setting) for name, axis in self.axes.items() for setting in axis),
            (pair for entry, _ in self.includes for pair in entry.items()),
        )
        listed: dict[str, bool] = {}
        for name, setting in pairs:
            listed[name] = listed.get(name, False) or isinstance(setting.value, list)
        return listed


def read_grid(spec: MatrixSpec, document: Any, vocabulary: Vocabulary, start: Location) -> Grid:
    entries = vocabulary.entries(spec.matrix, start)
    written = {name: _axis_values(name, value, at) for name, value, at in entries}
    total = math.prod(map(len, written.values())) + len(spec.include)
    if total > MAX_CASES:
        count = f"{total:,}" if total < 10**15 else "far too many"
        raise find(document, ("matrix" if written else "include",), start).error(
            f"this makes {count} cases, past the limit of {MAX_CASES:,}; split the matrix"
        )

    shared = vocabulary.settings(spec.params, start)
    axes = {}
    for name, _, at in entries:
        if name in shared:
            raise at.error(f"{name} is also under params, at {shared[name].at}; keep only one")
        axes[name] = _read_axis(name, written[name], at, vocabulary)
    includes = [(vocabulary.settings(entry, start), locate(entry, start)) for entry in spec.include]
    return Grid(shared, axes, includes)


def identity(settings: Mapping[str, Setting]) -> frozenset[tuple[str, str]]:
    """Equal for two combinations that run the same thing."""
    return frozenset(
        (name, each.label) for name, each in settings.items() if each.value is not None
    )


def _axis_values(name: str, value: Any, at: Location) -> Sequence[Any]:
    if value is None or value == []:
        raise at.error(f"the axis {name} has no values; give it some, or remove it")
    if not isinstance(value, list):
        return [value]
    if any(item in ELLIPSES for item in value):
        raise at.error(
            f"{name}: each item of an axis is a case, so list them all. "
            'One list of capture sizes goes in quotes: ["1,2,4,...,64"]'
        )
    return value


def _read_axis(
    name: str, values: Sequence[Any], at: Location, vocabulary: Vocabulary
) -> list[Setting]:
    axis: dict[str, Setting] = {}
    for value in values:
        setting = vocabulary.read(name, value, at)
        if setting.label in axis:
            raise setting.at.error(
                f"the axis {name} has the duplicate value {setting.label}; remove one"
            )
        axis[setting.label] = setting
    return list(axis.values())
