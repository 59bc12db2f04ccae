"""What the probe and the supervisor agree on."""

import signal

#: The folder for event files. Without it the probe does nothing.
EVENTS_VARIABLE = "VRAM_PROBE_EVENTS"
#: The launched process that this one is, or descends from.
NAME_VARIABLE = "VRAM_PROBE_NAME"
#: Where a process says that it is ready, in a file of its name, and waits for `RELEASE_FILE`.
HOLD_VARIABLE = "VRAM_PROBE_HOLD"
RELEASE_FILE = "release"
#: Ends the name of a file among the events: the process whose id starts it has ended its program.
LEAVING_SUFFIX = ".leaving"
#: Interrupts whatever such a process waits for, so that it goes on with its exit.
LEAVE_SIGNAL = signal.SIGRTMIN + 5
#: If set, record each line's peak. Files under the folder that it names get relative paths.
STACKS_VARIABLE = "VRAM_PROBE_STACKS"
#: As `MODULE:FUNCTION`, the function whose every call is a round.
ROUND_VARIABLE = "VRAM_PROBE_ROUND"
#: Makes a process write its stacks beside its events. Engines use SIGUSR1 and SIGUSR2 themselves.
STACKS_SIGNAL = signal.SIGRTMIN + 3
#: The allocator's history is kept for this many allocations on a GPU, in these columns.
HISTORY_ALLOCATIONS = 150_000
HISTORY_COLUMNS = ("action", "addr", "size", "stream", "pool_id", "time_us")
#: For this many, the history keeps their Python stacks too. After that only live blocks have one.
STACK_ALLOCATIONS = 20_000
#: Set where we chose the dummy weights, which should then load as the real ones would.
AS_CHECKPOINT_VARIABLE = "VRAM_AS_CHECKPOINT"
#: Set where a matrix names a compile cache, which other launches may be using.
SHARED_CACHE_VARIABLE = "VRAM_PROBE_SHARED_CACHE"
