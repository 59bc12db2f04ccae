"""Who held a card at a failure: the engine's parts, earlier engines, and the command's others."""

from dataclasses import dataclass

from harness.diagnosis.context import Context, EarlierEngines, Sibling, Waking
from harness.measure.graphs import alive_bytes
from harness.measure.intervals import Interval, MemoryReading
from harness.measure.ranks import Rank
from harness.measure.sleep import Sleep, sleeps_in
from harness.measure.teardown import events_about, retained_by
from harness.results.failure import Holders


@dataclass(frozen=True)
class _Parts:
    """One engine's live tensors."""

    weights: int
    cache: int
    total: int
    ended: bool


class CardAtFailure:
    """One rank's GPU at one moment."""

    def __init__(self, rank: Rank, time: float, ranks: list[Rank]) -> None:
        self.rank, self._time, self._ranks = rank, time, ranks
        self.interval = interval_at(rank, time)
        self.reading = self.interval.after
        #: The engine's latest sleep.
        self.sleep: Sleep | None = next(
            (sleep for sleep in reversed(sleeps_in(rank.intervals)) if sleep.start <= time), None
        )
        self.earlier = self._earlier_engines()

    @property
    def asleep(self) -> bool:
        """Wholly or in part."""
        sleep = self.sleep
        if sleep is None:
            return False
        return sleep.end > self._time or self.reading.unmapped_allocated > 0

    @property
    def phase(self) -> str | None:
        """Between its phases, an engine that has not woken is in `sleep`."""
        interval = self.interval
        # A process that died without a word was in the phase that its last sample began.
        phase = interval.phase
        if interval.end < self._time and interval.why == "phase":
            phase = interval.closing["phase"]
        if phase == "serve" and self.sleep and not self.sleep.waking:
            return "sleep"
        return phase or ("sleep" if self.asleep else None)

    @property
    def to_take_back(self) -> int:
        """What the engine gave up to sleep, and has not got back."""
        outside = self.sleep.awake.non_torch - self.reading.non_torch if self.sleep else 0
        return self.reading.unmapped + max(outside, 0)

    def holders(self) -> Holders:
        rank, reading, earlier = self.rank, self.reading, self.earlier
        pools, driver = alive_bytes(rank.graphs, rank.trace.all("graph_freed"), self.interval.end)
        cached = reading.reserved - reading.allocated
        pools = min(pools, reading.reserved)
        cached_in_pools = min(cached, pools)
        tensors = max(reading.allocated - (pools - cached_in_pools), 0)
        non_torch = max(reading.non_torch - driver, 0)

        weights, cache = self._own_parts(tensors)
        if weights is None and self.rank.engine and (parts := self._parts(rank)):
            weights = parts.weights
        if earlier.weights_bytes:
            weights = (weights or 0) + earlier.weights_bytes
        if earlier.kv_cache_bytes:
            cache = (cache or 0) + earlier.kv_cache_bytes
        if weights is not None:
            weights = min(weights, tensors)
            tensors -= weights
        if cache is not None:
            # An extensible cache is mapped through the driver, outside PyTorch's allocator.
            outside = min(self._mapped_caches(), cache, non_torch)
            in_torch = min(cache - outside, tensors)
            tensors, non_torch, cache = tensors - in_torch, non_torch - outside, in_torch + outside
        neighbours = rank.neighbours(reading)
        non_torch += max(rank.capacity - reading.free - reading.process, 0) - neighbours
        return Holders(
            weights_bytes=weights,
            kv_cache_bytes=cache,
            graph_bytes=pools + driver,
            tensor_bytes=tensors,
            fragmentation_bytes=cached - cached_in_pools,
            non_torch_bytes=non_torch,
            neighbour_bytes=neighbours,
        )

    def describe(self, context: Context) -> None:
        """Add what the advice should know."""
        context.earlier = self.earlier
        context.siblings = self._siblings()
        context.sleep_mode |= self.sleep is not None
        if self.sleep and (self.asleep or self.phase == "wake"):
            now, left = self.reading, self.sleep.asleep
            found = self.sleep.waking or now
            context.waking = Waking(
                cached_bytes=max(now.reserved - now.unreleasable, 0),
                new_tensor_bytes=max(min(found.allocated, now.allocated) - left.allocated, 0),
                new_non_torch_bytes=max(min(found.non_torch, now.non_torch) - left.non_torch, 0),
            )

    def _own_parts(self, tensors: int) -> tuple[int | None, int | None]:
        """The engine's weights and KV cache."""
        rank, parts = self.rank, self._parts(self.rank)
        weights, cache = rank.figures.get("weights_bytes"), rank.figures.get("kv_cache_bytes")
        if self.interval.phase == "load":
            before = next(i.before.allocated for i in rank.intervals if i.phase == "load")
            return parts.total if parts else max(tensors - before, 0), cache
        if parts and (parts.ended or self.asleep or self.phase == "wake"):
            return parts.weights, parts.cache + self._mapped_cache(rank)
        return weights, cache

    def _mapped_caches(self) -> int:
        return self._mapped_cache(self.rank) + self.earlier.mapped_cache_bytes

    def _mapped_cache(self, rank: Rank) -> int:
        size = rank.figures.get("kv_cache_mapped_bytes") or 0
        if rank is self.rank and self.sleep and self.asleep:  # As far as waking has got.
            before = self.sleep.waking or self.reading
            return min(size, max(self.reading.non_torch - before.non_torch, 0))
        return size if size <= self.reading.non_torch else 0

    def _parts(self, rank: Rank) -> _Parts | None:
        """From the probe's look just after the failure, if it took one."""
        looks = (e for e in events_about(rank, "holdings") if e["time"] >= self._time)
        if (look := next(looks, None)) is None:
            return None
        sizes, figures = look["parts"], rank.figures
        total = sum(sizes.values())
        loaded, cache = sizes.get("load", 0), sizes.get("kv_cache", 0)
        reported = figures.get("kv_cache_bytes") or 0
        if "kv_cache" not in rank.phases and reported <= total:
            cache, loaded = reported, min(loaded, total - reported)
        weights = min(loaded, figures.get("weights_bytes") or loaded)
        return _Parts(weights, min(cache, reported or cache), total, look["ended"])

    def _earlier_engines(self) -> EarlierEngines:
        rank, earlier = self.rank, EarlierEngines()
        for other in self._ranks:
            if (other.trace, other.gpu) != (rank.trace, rank.gpu) or other.engine >= rank.engine:
                continue
            parts = self._parts(other) or _Parts(0, 0, 0, True)
            retained = retained_by(other, self._ranks)
            mapped = self._mapped_cache(other)
            if retained and retained.non_torch < mapped:
                mapped = 0
            outside = min(retained.non_torch if retained else mapped, self.reading.non_torch)
            if size := parts.total + outside:
                earlier.sizes.append(size)
                earlier.weights_bytes += parts.weights
                earlier.kv_cache_bytes += parts.cache + mapped
                earlier.mapped_cache_bytes += mapped
                earlier.running_bytes += 0 if parts.ended else size
        return earlier

    def _siblings(self) -> list[Sibling]:
        """The command's other processes on this GPU, largest first."""
        rank, time = self.rank, self._time
        room = rank.neighbours(self.reading)
        others = {
            other.trace: other
            for other in self._ranks
            if other.gpu == rank.gpu
            and other.process is rank.process
            and other.trace is not rank.trace
            and other.intervals[0].start <= time <= other.trace.events[-1]["time"]
        }
        found = []
        for trace, other in others.items():
            looks = [e for e in trace.events if rank.gpu in e.get("gpus", ())]
            around = [e for e in looks if e["time"] > time][:1]
            around += [e for e in looks if e["time"] <= time][-1:]
            readings = (MemoryReading.of(look["gpus"][rank.gpu]) for look in around)
            # It may have changed between its two looks, so go by what the failing process saw.
            reading = min(readings, key=lambda reading: abs(reading.process - room))
            if room and not reading.whole_device:
                cached = max(reading.reserved - reading.unreleasable, 0)
                engine = bool(other.phases) and other.intervals[0].start < rank.intervals[0].start
                found.append(Sibling(trace.pid, min(reading.process, room), cached, engine))
        return sorted(found, key=lambda sibling: -sibling.bytes)


def interval_at(rank: Rank, time: float) -> Interval:
    return next((i for i in rank.intervals if i.end >= time), rank.intervals[-1])
