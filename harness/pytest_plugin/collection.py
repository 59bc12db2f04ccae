"""A matrix file as tests, one for each case."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from harness.errors import BadInput, HarnessError
from harness.matrix import Case, Matrix, load_matrix
from harness.pytest_plugin import COMPARED, UNCOMPARED
from harness.text import read_text

_WORKLOAD = re.compile(r"""(^|[{,]\s*)["']?workload["']?\s*:""", re.MULTILINE)


def is_matrix(file: Path) -> bool:
    """Other plugins have YAML tests too."""
    try:
        return bool(_WORKLOAD.search(read_text(file)))
    except BadInput:
        return False


class MatrixFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        try:
            matrix = load_matrix(self.path, self.config.option.vram_set or ())
        except HarnessError as error:
            raise self.CollectError(str(error)) from None
        for case in matrix.cases:
            yield CaseItem.from_parent(self, name=case.id, matrix=matrix, case=case)


class CaseItem(pytest.Item):
    def __init__(self, *, matrix: Matrix, case: Case, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.matrix = matrix
        self.case = case
        # pytest's -k has no "=", so `dp=2` also answers to `dp:2`.
        self.extra_keyword_matches.add(case.id.replace("=", ":"))

    def runtest(self) -> None:
        from harness.pytest_plugin.fixture import Vram, describe

        vram = Vram(self, group=self.matrix.name)
        result, comparison = vram.run_declared(self.matrix, self.case)
        self.user_properties += [("status", result.status), ("emulated", result.emulated)]
        self.user_properties += result.metrics.model_dump(exclude_none=True).items()
        problems = [finding.message for finding in result.findings]
        if comparison and comparison.new_cases:
            self.warn(pytest.PytestWarning("this case is not in the baseline"))
            self.user_properties.append((UNCOMPARED, True))
        elif comparison:
            moved = [change for part in comparison.boundaries for change in part.changes]
            problems += [change.message for change in moved if change.worse] + comparison.reasons
            self.user_properties.append((COMPARED, True))
        if problems:
            pytest.fail(f"{'; '.join(problems)}\n\n{describe(result, comparison)}", pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"{self.matrix.name} {self.name}"
