"""What is known about a failed run besides its error. Advice follows it."""

from dataclasses import dataclass, field

from harness.diagnosis.engines import MATRIX, Engine


@dataclass
class EarlierEngines:
    """What the engines before the failing one still hold in its process."""

    #: One for each engine that holds anything.
    sizes: list[int] = field(default_factory=list)
    weights_bytes: int = 0
    kv_cache_bytes: int = 0
    #: The part of the caches that is outside PyTorch.
    mapped_cache_bytes: int = 0
    #: Held by engines that were never shut down.
    running_bytes: int = 0


@dataclass(frozen=True)
class Sibling:
    """Another process of the same command, on the same GPU."""

    pid: int
    bytes: int
    #: What `empty_cache()` would give back.
    cached_bytes: int
    is_earlier_engine: bool


@dataclass(frozen=True)
class Waking:
    """What the process has that it had not when its engine fell asleep."""

    #: What `empty_cache()` would give back.
    cached_bytes: int
    new_tensor_bytes: int
    new_non_torch_bytes: int


@dataclass
class Context:
    engine: Engine = MATRIX
    #: The error and its traceback, in lower case and without white space.
    traceback: str = ""

    # The run's settings. Each default also stands for "not known".
    share: float | None = None
    max_seqs: int | None = None
    eager: bool = False
    eager_prefill: bool = False
    eager_decode: bool = False
    unchunked: bool = False
    fixed_cache: bool = False
    #: A limit on its tokens keeps the cache smaller than the share would make it.
    capped_cache: bool = False
    quantized: bool = False
    fp8_cache: bool = False
    expandable_segments: bool = False
    sleep_mode: bool = False

    # What the engine took off its budget before it sized the KV cache.
    graph_estimate_bytes: int = 0
    non_torch_bytes: int = 0
    activation_bytes: int = 0
    #: What that left, which may be less than nothing.
    cache_room_bytes: int | None = None
    #: Before the weights were loaded. SGLang's share is of this.
    free_at_start: int = 0

    # What only the probe can know.
    earlier: EarlierEngines = field(default_factory=EarlierEngines)
    siblings: list[Sibling] = field(default_factory=list)
    waking: Waking | None = None


def squash(text: str) -> str:
    """The text in lower case and without white space."""
    return "".join(text.split()).lower()
