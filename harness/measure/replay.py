"""Plays a run's allocations again: first as they were, and then on ever smaller cards."""

from collections import Counter
from dataclasses import dataclass, replace

from harness.measure.allocator import DEFAULT_POOL, SEGMENT_SPACING, CachingAllocator, PoolId
from harness.measure.history import Action, AllocatorStep
from harness.measure.intervals import Interval
from harness.units import MiB

#: A few seconds' worth. It counts steps and not time, so that the same run gives the same figure.
STEP_BUDGET = 3_000_000
_CHECKPOINT_STEPS = 2000
#: Lazily loaded kernels add a driver page or two all through a run.
_DRIVER_NOISE = 4 * MiB
#: Neighbours up to this much smaller than the headroom must be as safe as the headroom itself.
_CLEARANCE = 32 * MiB
_UNPLACED = "memory outside PyTorch grew at a moment that is not known"
_UNLIMITED = 1 << 62

# Looking up an enum's member is slow, and these come with every step.
ALLOCATE, FREE = Action.ALLOCATE, Action.FREE


def _apply(allocator: CachingAllocator, step: AllocatorStep) -> None:
    """The steps that take no memory."""
    if step.action is FREE:
        allocator.free(step.block)
    elif step.action is Action.FREE_LATER:
        allocator.pending.add(step.block)
    elif step.action is Action.EMPTY_CACHE:
        allocator.empty_cache()
    elif step.action is Action.DROP_POOL:
        allocator.drop_pool(step.cache.pool)
    elif step.action is Action.RELEASE_POOL:
        allocator.drop_pool(step.cache.pool)
        allocator.release(step.cache.pool)


@dataclass(frozen=True)
class Peaks:
    """Of one interval, in the recorded run."""

    allocated: int
    #: Reserved, less the cache that could be released.
    held: int
    #: When the most was held: free memory that live blocks pinned, outside private pools.
    fragmentation: int


class _Tally:
    """What the live blocks add up to, and which segments and pages they pin."""

    def __init__(self, allocator: CachingAllocator) -> None:
        self._allocator = allocator
        self._pins: Counter[int] = Counter()
        #: Unpinned memory in each live private pool.
        self._idle: dict[PoolId, int] = {}
        self.allocated = self.held = self.fragmentation = 0

    def count(self, block: int, sign: int, growth: int = 0) -> None:
        start, size, cache = self._allocator.blocks[block]
        segment = start - start % SEGMENT_SPACING
        if cache.expandable:
            first, last = (at - (at - segment) % cache.page for at in (start, start + size - 1))
            pinned = sign * max(last - first - cache.page, 0)
            pinned += cache.page * sum(self._pin(edge, sign) for edge in {first, last})
        else:
            pinned = self._allocator.segments[segment] * self._pin(segment, sign)
        if cache.pool == DEFAULT_POOL:
            self.fragmentation += pinned - sign * size
        elif cache.pool not in self._allocator.dead_pools:
            self._idle[cache.pool] = self._idle.get(cache.pool, 0) + growth - pinned
            pinned = growth
        self.held += pinned

    def drop(self, pool: PoolId) -> None:
        self.held -= self._idle.pop(pool, 0)

    def _pin(self, address: int, sign: int) -> int:
        before = self._pins[address]
        self._pins[address] = before + sign
        return bool(before + sign) - bool(before)


def replay_as_recorded(
    steps: list[AllocatorStep], allocator: CachingAllocator
) -> dict[Interval, Peaks]:
    """Each interval's peaks, for as long as the model does what PyTorch did."""
    peaks: dict[Interval, Peaks] = {}
    tally = _Tally(allocator)
    most, tightest = 0, (0, 0)
    for step in steps:
        action, interval, _, reserved, block, size, cache = step
        if action is ALLOCATE:
            before = allocator.reserved
            if not allocator.reuse(block, size, cache):
                allocator.grow(block, size, cache)
            if allocator.reserved != reserved:
                break
            tally.count(block, 1, reserved - before)
            tally.allocated += allocator.blocks[block][1]
            most = max(most, tally.allocated)
            tightest = max(tightest, (tally.held, tally.fragmentation))
        elif action is FREE or action is Action.FREE_LATER:
            if block in allocator.blocks and block not in allocator.pending:
                tally.count(block, -1)
                tally.allocated -= allocator.blocks[block][1]
            _apply(allocator, step)
        elif action is Action.SAMPLE:
            counted = interval.after.as_counted.allocated
            if (allocator.reserved, tally.allocated) != (reserved, counted):
                break
            held = tightest[0] if interval.flushes else reserved
            peaks[interval] = Peaks(most, held, tightest[1])
            most, tightest = tally.allocated, (tally.held, tally.fragmentation)
        elif action is Action.FLUSH:
            allocator.empty_cache()
        else:
            if action is not Action.EMPTY_CACHE:
                tally.drop(cache.pool)
            _apply(allocator, step)
    return peaks


def pool_growth_without_tuning(
    steps: list[AllocatorStep], allocator: CachingAllocator
) -> Counter[Interval]:
    """What private pools would have grown by, had the autotuner's cache been warm."""
    growth: Counter[Interval] = Counter()
    for action, interval, _, _, block, size, cache in steps:
        if action is FREE:
            allocator.free(block)
        elif action is ALLOCATE and cache.pool != DEFAULT_POOL and not interval.tuning:  # noqa: SIM102
            if not allocator.reuse(block, size, cache):
                growth[interval] += allocator.growth(size, cache)
                allocator.grow(block, size, cache)
    return growth


@dataclass(frozen=True)
class Limit:
    """The card could lose any amount up to `headroom`."""

    headroom: int
    #: Where memory would run out first.
    interval: Interval
    #: Why the true limit may lie further, if it may.
    doubt: str | None = None


@dataclass
class _State:
    allocators: dict[int, CachingAllocator]
    #: The least that was free so far on the whole card, and where.
    tightest: Interval
    spare: int = _UNLIMITED
    index: int = 0
    #: What the allocators may reserve between them.
    room: int = _UNLIMITED
    #: How much of the room went at an unknown moment since the last sample.
    unplaced: int = 0
    #: Up to this loss, a flush depends on when that was.
    unsure_up_to: int = -_UNLIMITED

    def copy(self) -> "_State":
        return replace(self, allocators={n: each.copy() for n, each in self.allocators.items()})


def find_limit(
    steps: list[tuple[int, AllocatorStep]], allocators: dict[int, CachingAllocator]
) -> Limit:
    """Shrink the card until the steps, each with its allocator's number, no longer fit.

    A smaller card makes PyTorch flush its cache sooner, which changes every later block's place.
    A run may then fail on one card and pass on a smaller one, so no size is passed over. But all
    sizes down to a replay's own peak replay alike, and the next starts where it first differs.
    """
    checkpoints = [_State(allocators, steps[0][1].interval)]
    sure = last = Limit(0, steps[0][1].interval)
    loss, work, unsure_up_to = 0, 0, -_UNLIMITED
    while work < STEP_BUDGET:
        while checkpoints[-1].spare < loss:
            checkpoints.pop()
        state = checkpoints[-1].copy()
        work -= state.index
        failed = _play(steps, state, loss, checkpoints)
        work += state.index
        if failed and sure is last:
            return Limit(last.headroom, failed.interval, _UNPLACED if _is_early(failed) else None)
        if failed:
            return replace(sure, doubt=_UNPLACED)
        last = Limit(state.spare, state.tightest)
        unsure_up_to = max(unsure_up_to, state.unsure_up_to)
        if state.spare >= unsure_up_to + _CLEARANCE:
            sure = last
        loss = state.spare + 1
    return replace(sure, doubt="the run is too long to replay on every smaller card")


def _is_early(step: AllocatorStep) -> bool:
    """Whether it is growth outside PyTorch that may in truth have come after a flush."""
    grew = step.action is Action.ROOM and step.size > _DRIVER_NOISE
    return grew and step.interval.allocates and step.interval.why != "context"


def _play(
    steps: list[tuple[int, AllocatorStep]], state: _State, loss: int, checkpoints: list[_State]
) -> AllocatorStep | None:
    """Go on to the end on a card smaller by `loss`, or return where memory runs out."""
    allocators = state.allocators
    # Copying a state must not cost more than the steps that it saves.
    stride = max(_CHECKPOINT_STEPS, len(steps) // 100)
    for start in range(state.index, len(steps), stride):
        for number, step in steps[start : start + stride]:
            allocator = allocators[number]
            if step.action is FREE:
                allocator.free(step.block)
            elif step.action is ALLOCATE:
                if allocator.reuse(step.block, step.size, step.cache):
                    continue
                if not _grow(state, allocator, step, loss):
                    return step
            elif step.action is Action.ROOM:
                state.room, state.unplaced = step.reserved, step.size
                # The driver does not make PyTorch give up its cache.
                if not _fits(state, _free(state), step.interval, loss):
                    return step
            elif step.action is Action.EXIT:
                del allocators[number]
            else:
                _apply(allocator, step)
        state.index = min(start + stride, len(steps))
        if state.index < len(steps):
            checkpoints.append(state.copy())
    return None


def _grow(state: _State, allocator: CachingAllocator, step: AllocatorStep, loss: int) -> bool:
    def spare() -> int:
        allowed = (step.interval.limit or _UNLIMITED) - allocator.reserved
        return min(_free(state), allowed) - allocator.growth(step.size, step.cache)

    left = spare()
    if left < loss and step.interval.flushes:
        if state.unplaced > _DRIVER_NOISE:
            state.unsure_up_to = max(state.unsure_up_to, left + state.unplaced)
        allocator.empty_cache()
        left = spare()
    allocator.grow(step.block, step.size, step.cache)
    return _fits(state, left, step.interval, loss)


def _free(state: _State) -> int:
    return state.room - sum(allocator.reserved for allocator in state.allocators.values())


def _fits(state: _State, left: int, interval: Interval, loss: int) -> bool:
    if left < state.spare:
        state.spare, state.tightest = left, interval
    return left >= loss
