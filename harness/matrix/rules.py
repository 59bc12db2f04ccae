"""Which cases an `exclude` or `expect` entry means."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from harness.matrix import values
from harness.matrix.cards import card_words, is_card, is_profile
from harness.matrix.labels import UNSET
from harness.matrix.location import Location, sample, suggest
from harness.matrix.parameters import Setting, Vocabulary
from harness.matrix.sizes import ELLIPSES


@dataclass(frozen=True)
class Condition:
    #: For each parameter, the labels of the values that it may have.
    allowed: dict[str, frozenset[str]]
    at: Location

    def holds(self, settings: Mapping[str, Setting], vocabulary: Vocabulary) -> bool:
        return all(
            labels & vocabulary.labels_of(name, settings) for name, labels in self.allowed.items()
        )


@dataclass(frozen=True)
class Expectation:
    when: Condition
    #: Empty for any card.
    cards: tuple[str, ...]
    status: str
    kind: str | None

    @property
    def specificity(self) -> int:
        return len(self.when.allowed) + bool(self.cards)

    def covers(self, gpu_name: str, profile: str | None = None) -> bool:
        """Whether it is meant for this card, or for the profile that emulates it."""
        return not self.cards or any(
            is_card(card, gpu_name) or is_profile(card, profile) for card in self.cards
        )


@dataclass(frozen=True)
class DeclaredBoundary:
    when: Condition
    param: str
    low: str
    high: str
    step: str | None
    repeat: int


def read_cards(value: Any, at: Location) -> tuple[str, ...]:
    try:
        cards = tuple(map(values.text, value if isinstance(value, list) else [value]))
    except ValueError as error:
        raise at.error(f"gpu: {error}") from None
    if not cards or not all(map(card_words, cards)):
        raise at.error("gpu: name a card, such as L4 or A100-40")
    return cards


class Index:
    """Cases by parameter value, so that many rules do not each read every case."""

    def __init__(self, cases: Sequence[Mapping[str, Setting]], vocabulary: Vocabulary) -> None:
        self._cases = cases
        self._vocabulary = vocabulary
        self._columns: dict[str, dict[str, set[int]]] = {}

    def column(self, name: str) -> dict[str, set[int]]:
        """For each label of the parameter, the positions of the cases that have it."""
        if name not in self._columns:
            column = defaultdict(set)
            for position, settings in enumerate(self._cases):
                for label in self._vocabulary.labels_of(name, settings):
                    column[label].add(position)
            self._columns[name] = dict(column)
        return self._columns[name]

    def matches(self, condition: Condition) -> set[int]:
        found = []
        for name, labels in condition.allowed.items():
            groups = [self.column(name).get(label, set()) for label in labels]
            found.append(groups[0] if len(groups) == 1 else set().union(*groups))
        if not found:
            return set(range(len(self._cases)))
        return set.intersection(*sorted(found, key=len))

    def require_match(self, condition: Condition, section: str) -> None:
        for name, labels in condition.allowed.items():
            column = self.column(name)
            if missing := [label for label in labels if label not in column]:
                present = [label for label in column if label != UNSET]
                hint = f"Its values are {sample(present)}." if present else "No case sets it."
                raise condition.at.error(
                    f"this {section} matches nothing with {name}={min(missing)}. {hint}"
                )
        if not self.matches(condition):
            raise condition.at.error(
                f"this {section} matches nothing: no case has these values together. "
                "Correct it or remove it."
            )


def read_condition(
    table: Mapping[Any, Any], at: Location, vocabulary: Vocabulary, listed: Mapping[str, bool]
) -> Condition:
    """`listed` has each parameter that the matrix sets, and whether any value of it is a list."""
    allowed = {}
    for name, value, key_at in vocabulary.entries(table, at):
        if name not in listed and not vocabulary.understands(name):
            raise key_at.error(f"unknown parameter {name!r}. {suggest(name, listed)}")
        options = value if _is_choice(name, value, listed) else [value]
        allowed[name] = frozenset(vocabulary.read(name, item, key_at).label for item in options)
    return Condition(allowed, at)


def _is_choice(name: str, value: Any, listed: Mapping[str, bool]) -> bool:
    """Whether `value` is a list that means "any of these", rather than one value."""
    if not isinstance(value, list) or not value:
        return False
    if name == "cuda_graph_sizes":
        return not all(item in ELLIPSES or str(item).isdigit() for item in value)
    return not listed.get(name) or any(isinstance(item, list) for item in value)
