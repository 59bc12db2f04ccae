"""Which machine to emulate, as in `4xL4`."""

import re
from dataclasses import dataclass
from pathlib import Path

from harness.errors import BadInput
from harness.gpus.profiles import DeviceProfile, load_profile

#: The same as in native/box/box.h.
MAX_GPUS = 16

_BOX = re.compile(r"\s*(\d{1,9})\s*[x*\N{MULTIPLICATION SIGN}]\s*(\S.*?)\s*", re.I)


@dataclass(frozen=True)
class BoxSpec:
    count: int
    profile: DeviceProfile

    def __post_init__(self) -> None:
        if not 1 <= self.count <= MAX_GPUS:
            raise BadInput(f"an emulated box has 1 to {MAX_GPUS} GPUs, not {self.count}")

    def __str__(self) -> str:
        return f"{self.count}x{self.profile.name}"


def parse_box(text: str, base: Path) -> BoxSpec:
    """`4xL4`, `2xH100` or `4x./profile.yaml`, where the path is taken from `base`."""
    match = _BOX.fullmatch(text)
    if not match:
        raise BadInput(
            f"{text!r} is not a box; write a count and a GPU, such as 4xL4 or 2x./profile.yaml"
        )
    return BoxSpec(int(match[1]), load_profile(match[2], base))
