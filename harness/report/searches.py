"""Searches for a person: the answer first, then every launch behind it."""

from collections.abc import Iterator
from typing import Any

from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.table import Table

from harness.metrics import format_metric
from harness.report import bisect, wording
from harness.report.terminal import failure_block, plain_table, text
from harness.results.model import AnySearch, BoundarySearch, ParamsBisect, Probe, RevisionBisect
from harness.units import format_size

_MARGINAL = "The emulator's error could move this edge. Confirm it on a real GPU."


def print_search(out: Console, search: AnySearch, detail: bool = True) -> None:
    if isinstance(search, BoundarySearch):
        ends = (wording.value(search.param, end) for end in (search.low, search.high))
        title, parts = f"{search.param} from {' to '.join(ends)}", list(_boundary(search))
    elif isinstance(search, RevisionBisect):
        title, parts = bisect.title(search), list(bisect.findings(search))
    else:
        title, parts = "good against bad", list(_params(search))
    if search.inconclusive:
        parts.append(text(f"Inconclusive. {search.inconclusive}", "bold yellow"))
    parts += [text(note, "yellow") for note in dict.fromkeys(search.notes)]
    if detail and search.probes:
        parts += ["", _probe_table(search)]
    cost = wording.launches(search.launches)
    if reused := sum(probe.reused for probe in search.probes):
        cost += f", {reused} reused"
    name = "" if search.case == "default" else f"{search.case}: "
    out.print(text(f"{name}{title} ({cost})", "bold"))
    out.print(Padding(Group(*parts), (0, 0, 1, 2), expand=False))


def _boundary(search: BoundarySearch) -> Iterator[RenderableType]:
    for edge in search.boundaries:
        room = []
        if edge.headroom_bytes is not None:
            room.append(f"{format_size(edge.headroom_bytes)} of headroom")
        if edge.kv_tokens is not None:
            room.append(f"{edge.kv_tokens:,} KV tokens")
        passes = f"{wording.setting(edge.param, edge.last_pass)} passes"
        yield text(f"{passes}, with {' and '.join(room)}" if room else passes, "bold green")
        yield text(f"{wording.setting(edge.param, edge.first_fail)} fails", "bold red")
        if edge.failure:
            yield Padding(failure_block(edge.failure), (0, 0, 0, 2), expand=False)
    if any(edge.marginal for edge in search.boundaries):
        yield text(_MARGINAL, "yellow")


def _params(search: ParamsBisect) -> Iterator[RenderableType]:
    if not search.causes:
        return
    table = plain_table(["From the bad setting, this change alone", "gives"])
    for key, value in search.good.items():
        probe = _find(search, {key: value})
        change = f"{wording.setting(key, search.bad[key])} -> {wording.value(key, value)}"
        table.add_row(text(change), text(_result(search, probe) if probe else "not tried"))
    yield table
    yield ""
    lead = {1: "This is enough", 2: "Either is enough"}.get(len(search.fixes), "Any one is enough")
    if search.fixes:
        yield text(f"{lead}:", "bold green")
    for fix in search.fixes:
        changes = " and ".join(wording.setting(*change) for change in fix.items())
        probe = _find(search, fix)
        yield text(f"  {changes}" + (f"  ({_result(search, probe)})" if probe else ""), "green")
    for position, cause in enumerate([search.causes, *search.other_causes]):
        changes = " and ".join(wording.setting(key, search.bad[key]) for key in cause)
        label = "Another cause" if position else "Cause"
        yield text(f"{label}: {changes}{', only together' * (len(cause) > 1)}", "bold")
    if search.metric and search.limit is not None:
        yield text(
            f"The limit for {search.metric} is {format_metric(search.metric, search.limit)}."
        )
    if any(probe.marginal for fix in search.fixes if (probe := _find(search, fix))):
        yield text(f"{_MARGINAL} Or leave room with --margin.", "yellow")


def _find(search: ParamsBisect, changes: dict[str, Any]) -> Probe | None:
    return next((probe for probe in search.probes if probe.params == search.bad | changes), None)


def _result(search: AnySearch, probe: Probe) -> str:
    parts = [wording.outcome(probe)]
    if probe.status == "pass":
        metric = search.metric if isinstance(search, ParamsBisect) else None
        if metric and (value := getattr(probe.metrics, metric)) is not None:
            parts.append(f"{metric} {format_metric(metric, value)}")
        elif (headroom := probe.metrics.min_headroom_bytes) is not None:
            parts.append(f"{format_size(headroom)} of headroom")
        if metric != "kv_tokens" and probe.metrics.kv_tokens is not None:
            parts.append(f"{probe.metrics.kv_tokens:,} KV tokens")
    return ", ".join(parts)


def _probe_table(search: AnySearch) -> Table:
    if isinstance(search, RevisionBisect):
        return bisect.launch_table(search)
    keys = list(search.probes[0].params)
    table = plain_table(["#", *keys, "result"])
    for number, probe in enumerate(search.probes, start=1):
        values = (text(wording.value(key, probe.params[key])) for key in keys)
        table.add_row(str(number), *values, text(_result(search, probe)))
    return table
