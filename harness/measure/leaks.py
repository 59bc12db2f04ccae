"""What grows from round to round, and the lines that hold it."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate, pairwise
from operator import sub
from statistics import median_low
from typing import Any, NamedTuple

from harness.measure.events import Event
from harness.measure.holders import held_lines, merged, of_gpu
from harness.measure.intervals import MemoryReading
from harness.measure.trend import MIN_ROUNDS, RoundSize, growth_rate
from harness.results.lifetime import Leak

_MIN_CENSUSES = 4
#: A line that adds tensors at less than this share of its early rate is a cache that is filling.
_SUSTAINED = 0.45
#: SGLang's prefix tree keeps the indices of cached tokens on the GPU. Its KV cache bounds them,
#: and takes thousands of rounds to fill.
_PREFIX_TREE = re.compile(r"(^|/)sglang/srt/mem_cache/(\w*radix|\w*tree_core|unified_cache)")


class Tally(NamedTuple):
    """What one line had gained by the end of a round, since the first."""

    round: int
    size: int
    blocks: int


def round_events(events: list[Event]) -> list[Event]:
    """Those since the process last changed its mind about what a round is."""
    starts = [n for n, event in enumerate(events) if event["event"] == "rounds_begin"]
    return events[max(starts, default=0) :]


def rounds_in(events: list[Event]) -> int:
    """How many rounds ended. In a long run, not each of them has an event."""
    events = round_events(events)
    numbers = [event["number"] for event in events if event["event"] == "round"]
    if not numbers:
        return 0
    counted = (event.get("rounds", 0) for event in events if event["event"] == "sample")
    return int(max(*numbers, *counted, 0) - numbers[0] + 1)


def leak_in(events: list[Event], gpu: str, headroom: int | None) -> Leak | None:
    """None if there were too few rounds to tell."""
    events = round_events(events)
    rounds = [event for event in events if event["event"] == "round" and gpu in event["held"]]
    if len(rounds) < MIN_ROUNDS:
        return None
    # Concurrent rounds drain at the end, and the memory that they give back would hide a leak.
    at_once = median_low(event["open"] for event in rounds)
    while len(rounds) > MIN_ROUNDS and rounds[-1]["open"] < at_once:
        rounds.pop()
    censuses = [e for e in of_gpu(events, "census", gpu) if e["round"] <= rounds[-1]["number"]]

    def series(name: str) -> list[RoundSize]:
        return [(event["number"], event["held"][gpu][name]) for event in rounds]

    tensors, rows = _tensors(series("bytes"), series("blocks"), censuses, at_once)
    readings = [(event["number"], MemoryReading.of(event["held"][gpu])) for event in rounds]
    leak = Leak(
        tensor_bytes=round(tensors),
        non_torch_bytes=round(growth_rate([(n, reading.non_torch) for n, reading in readings])),
        pinned_host_bytes=round(growth_rate([(e["number"], e["in_pinned"] or 0) for e in rounds])),
        lines=merged(held_lines(rows)),
    )
    if (on_card := leak.tensor_bytes + leak.non_torch_bytes) and headroom is not None:
        leak.rounds_left = headroom // on_card
    return leak


def _tensors(
    sizes: list[RoundSize], blocks: list[RoundSize], censuses: list[Event], at_once: int
) -> tuple[float, list[list[Any]]]:
    """Totals say whether it still grows. Lines tell a leak from a cache, garbage or noise."""
    by_size, piles_up = growth_rate(sizes), growth_rate(blocks, strict=False) > 0
    if not censuses:
        return by_size, []
    if len(censuses) < _MIN_CENSUSES or not (by_size or piles_up):
        return 0, []
    rows: list[list[Any]] = []
    end, counts = blocks[-1][0], [count for n, count in blocks if n >= censuses[-1]["round"]]
    # No line can have gained more since the last census than all of them did.
    since = None if any(census["garbage"] for census in censuses) else max(counts) - counts[0]
    for (*place, caller), tallies in _tallies(censuses):
        if _PREFIX_TREE.search(place[0] or ""):
            continue
        gains_blocks = tallies[-1].blocks - tallies[0].blocks >= _MIN_CENSUSES - 1 + at_once
        if not gains_blocks:
            grows = by_size > 0 and _swells(tallies)
        elif since is None or end == tallies[-1].round:
            grows = _gains_blocks(tallies)
        else:
            final = Tally(end, 0, tallies[-1].blocks + since)
            grows = _gains_blocks(tallies) and _is_sustained([*tallies, final])
        if grows and (rate := round(_late_rate(tallies))) > 0:
            rows.append([*place, rate, None, caller])
    return sum(row[-3] for row in rows), rows


def _tallies(censuses: list[Event]) -> Iterator[tuple[tuple[Any, ...], list[Tally]]]:
    """Each line's history, but for those whose blocks are garbage."""

    def key(row: list[Any]) -> tuple[Any, ...]:
        return (*row[:4], row[6])

    changes: defaultdict[tuple[Any, ...], dict[int, list[int]]] = defaultdict(dict)
    for census in censuses:
        for row in census["rows"]:
            changes[key(row)][census["round"]] = row[4:6]
    garbage = {key(row) for census in censuses for row in census["garbage"]}
    for line in changes.keys() - garbage:
        tallies = [Tally(censuses[0]["round"], 0, 0)]
        for number in (census["round"] for census in censuses[1:]):
            size, blocks = changes[line].get(number, (0, 0))
            tallies.append(Tally(number, tallies[-1].size + size, tallies[-1].blocks + blocks))
        # A leak may begin late.
        first = next((n for n, tally in enumerate(tallies) if tally.size), 1)
        yield line, tallies[first - 1 :]


def _gains_blocks(tallies: list[Tally]) -> bool:
    previous, last = tallies[-2:]
    expected = _block_rate(_middle(tallies), last) * (last.round - previous.round)
    stopped = expected >= 2 and last.blocks - previous.blocks < expected / 2
    blocks = [tally.blocks for tally in tallies]
    # A list that is emptied now and then, as at the end of an epoch.
    emptied = 4 * max(map(sub, accumulate(blocks, max), blocks)) > blocks[-1]
    repeats = sum(a < b for a, b in pairwise(blocks)) > 1
    return repeats and _is_sustained(tallies) and not (stopped or emptied)


def _is_sustained(tallies: list[Tally]) -> bool:
    middle = _middle(tallies)
    late = _block_rate(middle, tallies[-1])
    return late > 0 and late >= _SUSTAINED * _block_rate(tallies[0], middle)


def _block_rate(first: Tally, last: Tally) -> float:
    return (last.blocks - first.blocks) / max(last.round - first.round, 1)


def _swells(tallies: list[Tally]) -> bool:
    """One tensor that is replaced by a larger one, again and again."""
    steps = [b.size - a.size for a, b in pairwise(tallies)]
    rises = sum(step > 0 for step in steps)
    return min(steps) >= 0 and steps[-1] > 0 and rises >= max(3, 0.75 * len(steps))


def _middle(tallies: list[Tally]) -> Tally:
    half = (tallies[0].round + tallies[-1].round) / 2
    return min(tallies[:-1], key=lambda tally: abs(tally.round - half))


def _late_rate(tallies: list[Tally]) -> float:
    middle, last = _middle(tallies), tallies[-1]
    return (last.size - middle.size) / (last.round - middle.round)
