"""The tests and fixtures of a pytest suite that ran under the probe."""

import re

from harness.measure.events import Event, Trace
from harness.measure.holders import held_lines
from harness.measure.ranks import Rank
from harness.results.lifetime import MeasuredFixture, MeasuredTest

#: How pytest's variable names the test that is running.
_CURRENT = re.compile(r"(.*) \(call\)", re.S)


def tests_in(traces: list[Trace], ranks: list[Rank]) -> list[MeasuredTest]:
    """In the order that they began. A process that a test started counts towards its peak."""
    children: dict[str, int] = {}
    for rank in ranks:
        if found := _CURRENT.fullmatch((rank.trace.last("cuda") or {}).get("test") or ""):
            peak = max(interval.peak_allocated for interval in rank.intervals)
            if not any(test["nodeid"] == found[1] for test in rank.trace.all("test")):
                children[found[1]] = max(children.get(found[1], 0), peak)
    amended = {event["nodeid"]: event for trace in traces for event in trace.all("test_amended")}
    events = [e | amended.get(e["nodeid"], {}) for trace in traces for e in trace.all("test")]
    return [
        MeasuredTest(
            nodeid=event["nodeid"],
            peak_bytes=max(event["peak"], children.get(event["nodeid"], 0)),
            retained_bytes=event["retained"],
            leaks=held_lines(event["rows"]),
        )
        for event in sorted(events, key=lambda event: event["started"])
    ]


def fixtures_in(traces: list[Trace]) -> list[MeasuredFixture]:
    """Largest first."""
    uses: dict[tuple[str, str], list[Event]] = {}
    for event in (event for trace in traces for event in trace.all("fixture")):
        uses.setdefault((event["name"], event["scope"]), []).append(event)
    fixtures = [
        MeasuredFixture(
            name=name,
            scope=scope,
            held_bytes=max(event["held"] for event in own),
            retained_bytes=sum(event["retained"] for event in own),
            leaks=held_lines(row for event in own for row in event["rows"]),
        )
        for (name, scope), own in uses.items()
    ]
    return sorted(fixtures, key=lambda fixture: -max(fixture.held_bytes, fixture.retained_bytes))


def left_by_earlier_tests(ranks: list[Rank], gpu: str, time: float) -> list[Event]:
    """What finished tests and fixtures still held then, in any process on that GPU."""
    holders: list[Event] = []
    for trace in {rank.trace for rank in ranks if rank.gpu == gpu}:
        before = [event for event in trace.all("test") if event["time"] < time]
        if before and (trace.events[-1]["time"] > time or trace.events[-1].get("why") != "exit"):
            holders += [holder for holder in before[-1]["holders"] if holder["gpu"] == gpu]
    return sorted(holders, key=lambda holder: -holder["bytes"])
