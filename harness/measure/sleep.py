"""What a process holds while its engine sleeps."""

from dataclasses import dataclass
from itertools import groupby

from harness.measure.intervals import Interval, MemoryReading


@dataclass
class Sleep:
    """Going to sleep and waking may each take several calls, such as one for each tag."""

    start: float
    awake: MemoryReading
    #: As the last call to sleep left the process.
    asleep: MemoryReading
    #: As the first call to wake found it.
    waking: MemoryReading | None = None
    #: When a call to wake first succeeded.
    end: float = float("inf")


def sleeps_in(intervals: list[Interval]) -> list[Sleep]:
    sleeps: list[Sleep] = []
    for phase, group in groupby(intervals, lambda interval: interval.phase):
        span = list(group)
        if phase == "sleep" and _completed(span):
            if sleeps and not sleeps[-1].waking:
                sleeps[-1].asleep = span[-1].after
            else:
                sleeps.append(Sleep(span[0].start, span[0].before, span[-1].after))
        elif phase == "wake" and sleeps:
            sleeps[-1].waking = sleeps[-1].waking or span[0].before
            if _completed(span):
                sleeps[-1].end = min(sleeps[-1].end, span[-1].end)
    return sleeps


def _completed(span: list[Interval]) -> bool:
    """An exception that leaves a phase is sampled just before the phase ends."""
    if any(interval.closing.get("thinned") for interval in span):
        return False  # Its end may be another phase's.
    return span[-1].why == "phase" and all(interval.why != "error" for interval in span[-2:])


def asleep_bytes(intervals: list[Interval]) -> int | None:
    """The most that any sleep left on the device."""
    return max((sleep.asleep.process for sleep in sleeps_in(intervals)), default=None)
