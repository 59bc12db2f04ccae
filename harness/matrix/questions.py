"""Boundary searches as they are asked for, before any launch."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from harness.errors import BadInput
from harness.matrix.axis import Axis, read_axis
from harness.matrix.case import Case
from harness.matrix.location import Location


@dataclass(frozen=True)
class Question:
    """A checked search, which has not cost a launch yet."""

    case: Case
    axis: Axis
    repeat: int = 1

    @classmethod
    def of(
        cls, case: Case, param: str, low: Any, high: Any, step: Any = None, repeat: int = 1
    ) -> "Question":
        if repeat < 1:
            raise BadInput(f"repeat is {repeat}, and the least is 1")
        axis = read_axis(case, param, low, high, step, Location("boundary"))
        return cls(case.apart_from([axis.param]), axis, repeat)

    @property
    def ends(self) -> list[Case]:
        values = map(self.axis.value, (0, self.axis.count - 1))
        return [self.case.with_params({self.axis.param: value}) for value in values]

    @property
    def subject(self) -> str:
        axis = self.axis
        ends = f"{axis.value(0)}..{axis.value(axis.count - 1)}"
        return f"{axis.param}={ends}:{axis.count}x{self.repeat}"


def declared(cases: Iterable[Case]) -> list[Question]:
    """Those that the cases' matrix declares."""
    return distinct(
        Question.of(case, rule.param, rule.low, rule.high, rule.step, rule.repeat)
        for case in cases
        for rule in case.boundaries
    )


def distinct(questions: Iterable[Question]) -> list[Question]:
    """Cases that differ only in the searched parameter ask the same question."""
    first: dict[tuple[str, str], Question] = {}
    for question in questions:
        first.setdefault((question.case.id, question.subject), question)
    return list(first.values())
