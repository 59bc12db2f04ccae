"""Puts the run folders of shards together as one ordinary run folder."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from harness.compare.comparison import summarise
from harness.errors import BadInput, MachineFault
from harness.results.changes import Comparison
from harness.results.folder import RunFolder
from harness.results.model import CaseResult, Run

_LAUNCHES = ("cases", "probes", "searches", "confirmation", "repeats")


def merge(paths: Sequence[Path], out: Path | None) -> RunFolder:
    """A case that no shard finished is skipped, so a lost shard never passes for a clean run."""
    shards = [RunFolder.open(path) for path in paths]
    _check_alike(shards)
    if out and any(shard.path.resolve().is_relative_to(out.resolve()) for shard in shards):
        raise BadInput(f"--out {out} holds one of the shards; name another folder")
    first = shards[0].run
    cases = {(case.group, case.id): case for shard in shards for case in shard.roster()}
    owners: dict[tuple[str | None, str], Path] = {}
    for shard in shards:
        for case in shard.run.cases:
            key = (case.group, case.id)
            if key not in owners:
                cases[key] = case
            if case.status != "skipped" and owners.setdefault(key, shard.path) != shard.path:
                raise BadInput(
                    f"{owners[key]} and {shard.path} both ran {case.id}; pass each shard once"
                )

    own = any(case.environment and case.environment.box for case in cases.values())
    names = (name for shard in shards for name in shard.run.box.split(", "))
    boxes = (", " if own else " + ").join(dict.fromkeys(names))
    with RunFolder.held(out, first.name, boxes, first.emulated) as merged:
        for shard in shards:
            _copy_launches(shard.path, merged.path)
        merged.run.started = min(shard.run.started for shard in shards)
        merged.run.invocation = first.invocation
        merged.run.searches = [search for shard in shards for search in shard.run.searches]
        merged.run.comparison = _comparison([shard.run for shard in shards], list(cases.values()))
        merged.finish(list(cases.values()))
    return merged


def _check_alike(shards: Sequence[RunFolder]) -> None:
    cases = (case for shard in shards for case in shard.run.cases)
    traits = {
        "matrices": {shard.run.name for shard in shards},
        "kinds of GPU": {"emulated" if shard.run.emulated else "real" for shard in shards},
        "commits": {
            c.environment.commit or "none" for c in cases if c.environment and "rev" not in c.params
        },
    }
    for what, seen in traits.items():
        if len(seen) > 1:
            raise BadInput(f"cannot merge runs of different {what}: {', '.join(sorted(seen))}")


def _copy_launches(source: Path, target: Path) -> None:
    try:
        for name in _LAUNCHES:
            if (source / name).is_dir():
                shutil.copytree(source / name, target / name, symlinks=True, dirs_exist_ok=True)
    except OSError as error:
        raise MachineFault(f"cannot copy {source} to {target}: {error}") from error


def _comparison(runs: Sequence[Run], cases: Sequence[CaseResult]) -> Comparison | None:
    parts = [run.comparison for run in runs if run.comparison]
    if not parts:
        return None
    places = {case.id: place for place, case in enumerate(cases)}
    missing = (name for part in parts for name in part.missing_cases if name not in places)
    compared = (case for part in parts for case in part.cases)
    whole = summarise(
        Comparison(
            verdict="same",
            strict=any(part.strict for part in parts),
            cases=sorted(compared, key=lambda case: places.get(case.id, 0)),
            boundaries=[boundary for part in parts for boundary in part.boundaries],
            new_cases=[name for part in parts for name in part.new_cases],
            missing_cases=list(dict.fromkeys(missing)),
        )
    )
    if any(run.cases and not run.comparison for run in runs):
        whole.reasons.append("Not every shard was held against the baseline.")
        whole.verdict = "regressed" if whole.verdict == "regressed" else "unknown"
    return whole
