"""The values that a search may give to a parameter."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from harness.errors import BadInput
from harness.matrix import values
from harness.matrix.location import Location, suggest
from harness.matrix.parameters import PARAMETERS, value_of
from harness.units import MiB

if TYPE_CHECKING:
    from harness.matrix.case import Case

GRAPH_CUT = "max_cuda_graph_size"
#: What vLLM and the reference engine capture unless told otherwise.
DEFAULT_SIZES = (1, 2, 4, *range(8, 513, 8))
_LAYOUT = ("dp", "tp", "pp", "gpus")
_MAX_VALUES = 2**53
_MAX_LAYOUTS = 1024
_QUANTITY = re.compile(r"\s*([+-]?[\d_.]+(?:e[+-]?\d\d?)?)(\s*[a-z%]*)\s*", re.I)


@dataclass(frozen=True)
class Axis:
    """At least two values, rising. There may be too many to list."""

    param: str
    count: int
    number: Callable[[int], Decimal]
    #: Turns a number into a value of the parameter.
    spell: Callable[[Decimal], Any] = int

    def value(self, index: int) -> Any:
        return self.spell(self.number(index))

    def position(self, index: int) -> float:
        return float(self.number(index))


def searchable(case: Case, param: str, at: Location) -> str:
    """The parameter's own name, if a change to it can change what runs."""
    vocabulary = case.plan.vocabulary
    names = [name for name, _, _ in vocabulary.entries({param: None}, at)]
    if not names or not case.receives(names[0]):
        hint = suggest(param, filter(case.receives, vocabulary.known()))
        raise at.error(f"the workload never receives {param!r}, so it cannot matter. {hint}")
    return names[0]


def capture_sizes(case: Case) -> Sequence[int]:
    """The list that `max_cuda_graph_size` cuts."""
    sizes: Sequence[int] = value_of(case.settings, "cuda_graph_sizes", DEFAULT_SIZES)
    return () if isinstance(sizes, str) else sizes


def read_axis(case: Case, param: str, low: Any, high: Any, step: Any, at: Location) -> Axis:
    """From one end to the other, in either order. Values may be text."""
    param = searchable(case, param, at)
    try:
        axis = _axis(case, param, low, high, step)
    except ValueError as error:
        raise at.error(f"cannot search {param}: {error}") from None
    for end in (0, axis.count - 1):
        case.with_params({param: axis.value(end)})
    return axis


def _axis(case: Case, param: str, low: Any, high: Any, step: Any) -> Axis:
    read = case.plan.vocabulary.parameter(param).read
    given = [low, high] if step is None else [low, high, step]
    spell: Callable[[Decimal], Any] = int
    if read in (values.whole, values.count, values.size):
        numbers = [Decimal(read(value)) for value in given]
    elif read is values.fraction:
        numbers, spell = [Decimal(str(read(value))) for value in given], float
    elif param in PARAMETERS and case.plan.vocabulary.understands(param):
        raise ValueError("it has no order; compare two of its values with `bisect params`")
    else:
        numbers, spell = _free_numbers(given)
    first, last = sorted(numbers[:2])
    if first == last:
        raise ValueError("the two ends are the same; give a range")
    if step is not None:
        stride = numbers[2]
    elif read is values.size:
        stride = _size_step(last - first)
    else:
        places = max(-int(number.as_tuple().exponent) for number in numbers)
        stride = Decimal(10) ** -max(places, 2) if places > 0 else Decimal(1)
    if stride <= 0:
        raise ValueError("the step must be above zero")
    if (last - first) / stride > _MAX_VALUES:
        raise ValueError("that is too many values; use a larger step")

    if param == GRAPH_CUT:
        return _listed(param, _cuts(case, int(first), int(last), int(stride)))
    whole, remainder = divmod(last - first, stride)
    count = int(whole) + 1 + bool(remainder)
    axis = Axis(param, count, lambda index: min(first + index * stride, last), spell)
    if param in _LAYOUT and count <= _MAX_LAYOUTS:
        inner = (axis.value(index) for index in range(1, count - 1))
        return _listed(
            param, [int(first), *(n for n in inner if _valid(case, param, n)), int(last)]
        )
    return axis


def _free_numbers(given: list[Any]) -> tuple[list[Decimal], Callable[[Decimal], Any]]:
    """A parameter of the user's own keeps its unit, since the command reads it as typed."""
    parts = []
    for value in given:
        match = _QUANTITY.fullmatch(values.text(value))
        if not match or (number := values.decimal(match[1])) is None:
            raise ValueError(f"{values.text(value)!r} is not a number, so the values have no order")
        parts.append((number, match[2].rstrip()))
    units = sorted({unit for number, unit in parts if number})
    numbers = [number for number, _ in parts]
    if len(units) > 1:
        if "" in units:
            raise ValueError("give the ends and the step the same unit, or none")
        scale = {unit: values.size(f"1{unit}") for unit in units}
        units.sort(key=scale.__getitem__)
        numbers = [number * scale.get(unit, 0) / scale[units[0]] for number, unit in parts]
    if units and units[0]:
        return numbers, lambda number: f"{number.normalize():f}{units[0]}"
    return numbers, float if any(int(n.as_tuple().exponent) < 0 for n in numbers) else int


def _size_step(span: Decimal) -> Decimal:
    """A power of two that gives up to about a thousand values; drivers count in 2 MiB."""
    step = 2 * MiB if span > 2 * MiB else 1
    while span > 1024 * step:
        step *= 2
    return Decimal(step)


def _cuts(case: Case, first: int, last: int, stride: int) -> list[int]:
    sizes = capture_sizes(case)
    if not sizes:
        raise ValueError(f"case {case.id} is eager, so it has no sizes; leave it out with -k")
    cuts = [size for size in (0, *sizes) if first <= size <= last]
    if len(cuts) < 2:
        raise ValueError(
            f"fewer than two capture sizes lie from {first} to {last}; the list runs from "
            f"{sizes[0]} to {sizes[-1]}, and cuda_graph_sizes sets another"
        )
    return [cuts[0], *(size for size in cuts[1:-1] if size % stride == 0), cuts[-1]]


def _listed(param: str, numbers: list[int]) -> Axis:
    return Axis(param, len(numbers), lambda index: Decimal(numbers[index]))


def _valid(case: Case, param: str, value: int) -> bool:
    try:
        case.with_params({param: value})
    except BadInput:
        return False
    return True
