"""`-k`: words joined by `and`, `or`, `not` and parentheses, as in pytest."""

import re
from collections.abc import Sequence

from harness.errors import BadInput
from harness.matrix.case import Case
from harness.matrix.labels import UNSET
from harness.matrix.location import sample
from harness.matrix.parameters import NAME
from harness.matrix.rules import Index


def select(cases: Sequence[Case], expression: str) -> list[Case]:
    try:
        chosen = _Parser(cases, expression).evaluate()
    except RecursionError:
        raise BadInput("-k: the expression is nested too deeply") from None
    if not chosen:
        ids = sample([repr(case.id) for case in cases], 5)
        raise BadInput(f"-k {expression!r} matches no case. The cases are {ids}.")
    return [cases[position] for position in sorted(chosen)]


class _Parser:
    """Evaluates as it goes: each part of the expression is a set of positions in `cases`."""

    def __init__(self, cases: Sequence[Case], expression: str) -> None:
        self._cases = cases
        self._expression = expression
        self._tokens = re.findall(r"[()]|[^\s()]+", re.sub(r"\s*=\s*", "=", expression))[::-1]
        self._index = Index([case.settings for case in cases], cases[0].plan.vocabulary)

    def evaluate(self) -> set[int]:
        chosen = self._any()
        if self._tokens:
            raise self._expected("`and` or `or`")
        return chosen

    def _any(self) -> set[int]:
        chosen = self._all()
        while self._take("or"):
            chosen = chosen | self._all()
        return chosen

    def _all(self) -> set[int]:
        chosen = self._one()
        while self._take("and"):
            chosen = chosen & self._one()
        return chosen

    def _one(self) -> set[int]:
        if self._take("not"):
            return set(range(len(self._cases))) - self._one()
        if self._take("("):
            chosen = self._any()
            if not self._take(")"):
                raise self._expected("`)`")
            return chosen
        if not self._tokens or self._tokens[-1] in ("and", "or", ")"):
            raise self._expected("part of an id")
        word = self._tokens.pop()
        if word.startswith("id:"):
            return {n for n, case in enumerate(self._cases) if case.id == word.removeprefix("id:")}
        parts = re.split(rf",(?={NAME}=)", word)
        return set.intersection(*map(self._matching, parts))

    def _matching(self, part: str) -> set[int]:
        """`dp=2` means that value, so not dp=24 or fsdp=2. Other text is a substring of the id."""
        name, _, value = part.strip(",").partition("=")
        pattern = re.escape(part)
        if value and self._index.column(name).keys() != {UNSET}:
            for label in (value, *self._label(name, value)):
                if label in self._index.column(name):
                    return self._index.column(name)[label]
            pattern = f"(?<![^,]){pattern}"
        if re.fullmatch(r"[\d.]+", value) and name != "cuda_graph_sizes" and part[-1] != ",":
            pattern += "(?![^,])"
        search = re.compile(pattern, re.IGNORECASE).search
        return {position for position, case in enumerate(self._cases) if search(case.id)}

    def _label(self, name: str, value: str) -> list[str]:
        """How ids spell the value, so that `90%` finds 0.9; nothing if it is only a fragment."""
        case = self._cases[0]
        try:
            name, read = case.read_setting(f"{name}={value}", "-k")
            return [case.plan.vocabulary.read(name, read, case.plan.at).label]
        except BadInput:
            return []

    def _take(self, token: str) -> bool:
        found = self._tokens[-1:] == [token]
        if found:
            self._tokens.pop()
        return found

    def _expected(self, what: str) -> BadInput:
        place = f"before {self._tokens[-1]!r}" if self._tokens else "at the end"
        return BadInput(f"-k {self._expression!r}: expected {what} {place}")
