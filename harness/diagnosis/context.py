"""What is known about a failed run besides its error. Advice follows it."""

from dataclasses import dataclass

from harness.diagnosis.engines import MATRIX, Engine


@dataclass
class Context:
    engine: Engine = MATRIX
    #: The error and its traceback, in lower case and without white space.
    traceback: str = ""

    # The run's settings. Each default also stands for "not known".
    share: float | None = None
    max_seqs: int | None = None
    eager: bool = False
    fixed_cache: bool = False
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


def squash(text: str) -> str:
    """The text in lower case and without white space."""
    return "".join(text.split()).lower()
