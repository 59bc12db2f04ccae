"""Stored values that must agree with each other, so that no reader need doubt them."""

from collections.abc import Iterator

from harness.metrics import METRICS
from harness.results.model import AnySearch, BoundarySearch, ParamsBisect, Run
from harness.units import magnitude


def contradictions(run: Run) -> Iterator[str]:
    """What an edit can break in a run that still has the right shape."""
    for part in run.comparison.cases if run.comparison else ():
        figures = (n for c in part.changes if c.what in METRICS for n in (c.base, c.new))
        if not all(isinstance(figure, int) for figure in figures):
            yield "a change has no figure"
    for search in run.searches:
        yield from _of_search(search)


def _of_search(search: AnySearch) -> Iterator[str]:
    points = [probe.params for probe in search.probes]
    if isinstance(search, BoundarySearch):
        tried = [point.get(search.param) for point in points]
        sides = [side for edge in search.boundaries for side in (edge.last_pass, edge.first_fail)]
        try:
            sorted(tried, key=magnitude)
        except ValueError as error:
            yield f"a probe's {search.param}: {error}"
        if tried and any(side not in tried for side in sides):
            yield "a boundary was never run"
        return
    if search.metric not in (None, *METRICS):
        yield f"there is no metric {search.metric}"
    if isinstance(search, ParamsBisect):
        if any(each.keys() != search.bad.keys() for each in (search.good, *points)):
            yield "a bisect's settings have different keys"
        if any(set(cause) - set(search.bad) for cause in (search.causes, *search.other_causes)):
            yield "a cause is not among the settings"
        return
    known = [each.revision for each in search.revisions]
    if any(point.get("revision") not in known for point in points):
        yield "a probe has no revision"
    steps = (*search.culprits, *search.reversals, *search.creep, *search.hidden)
    if any(step.delta is not None and None in (step.before, step.after) for step in steps):
        yield "a step lacks a side"
