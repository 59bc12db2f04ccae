"""What the commands that search have in common."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from harness.errors import BadInput, ExitCode
from harness.matrix import Matrix, load_matrix
from harness.report import wording
from harness.report.searches import print_search
from harness.report.terminal import console, text
from harness.results.folder import open_run
from harness.results.model import AnySearch, Run


def load_for_search(path: Path, settings: Sequence[str], searched: Sequence[str]) -> Matrix:
    """A placeholder needs no value in the file if `searched`, as `KEY=VALUE`, gives it one."""
    try:
        return load_matrix(path, settings)
    except BadInput as error:
        missing = [each for each in searched if f"{{{each.partition('=')[0]}}}" in str(error)]
        if not missing:
            raise
        rest = [each for each in searched if each not in missing]
        return load_for_search(path, [*settings, *missing], rest)


def show_one(search: AnySearch, as_json: bool) -> ExitCode:
    return show(open_run(str(search.run_dir)), [search], search.model_dump(mode="json"), as_json)


def show(
    run: Run, searches: Sequence[AnySearch], document: Mapping[str, Any], as_json: bool
) -> ExitCode:
    """Prints the searches, and says whether each has an answer."""
    console(stderr=True).print()
    out = console(stderr=as_json)
    for search in searches:
        print_search(out, search)
    out.print(text(f"On {wording.hardware(run)}. Results: {run.run_dir}"), soft_wrap=True)
    if as_json:
        head = {"schema": run.version, "run_dir": run.run_dir, "emulated": run.emulated}
        print(json.dumps({**head, **document}, indent=1))
    doubtful = any(search.inconclusive for search in searches)
    return ExitCode.INCONCLUSIVE if doubtful else ExitCode.OK
