"""Puts a profile together from what was measured, and fills its gaps from a shipped card."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from harness.calibration.fit import fit
from harness.calibration.readings import Readings
from harness.errors import MachineFault
from harness.gpus.profiles import DeviceProfile, load_profile, shipped_profiles
from harness.units import KiB, MiB

#: These describe a host or a container and not a card, so they keep their defaults.
_NOT_THE_CARDS = ("nvml.", "memory.pinned_limit")
_SIZE_SECTIONS = ("memory", "modules", "handles", "graphs", "nccl")
_OTHER_SIZES = ("l2_cache", "shared_memory", "multicast")


@dataclass(frozen=True)
class Draft:
    profile: DeviceProfile
    #: Where it was measured, as a sentence.
    origin: str
    #: The constants that were measured, and those taken from the shipped card `nearest`.
    measured: list[str]
    estimated: list[str]
    nearest: str

    def to_yaml(self) -> str:
        document = self.profile.model_dump(include={"name", "device_name", "checked"})
        for key, value in self.profile.constants().items():
            if not key.startswith(_NOT_THE_CARDS):
                section, _, name = key.partition(".")
                document.setdefault(section, {})[name] = _exact(value) if is_size(key) else value
        document["sources"] = self.profile.sources
        body = yaml.safe_dump(document, sort_keys=False, allow_unicode=True, width=200)
        return f"# Written by `vram-harness calibrate`.\n# {self.origin}\n{body}"


def profile_name(device_name: str, emulated: bool) -> str:
    """`NVIDIA H100 80GB HBM3` gives `H100-80GB-HBM3`."""
    words = re.findall(r"[\w.]+", device_name.removeprefix("NVIDIA "))
    return ("-".join(words).strip(".")[:60] or "gpu") + ("-emulated" if emulated else "")


def is_size(key: str) -> bool:
    section, _, name = key.partition(".")
    if section in _SIZE_SECTIONS:
        return not name.endswith("channels")
    return name.startswith(_OTHER_SIZES)


def draft_profile(readings: Readings, emulated: bool) -> Draft:
    card = readings.taken["identity"]
    nearest = _nearest(card, readings.taken.get("chip"))
    found = fit(readings.taken, nearest.nccl.connection)
    setting = f"{card['name']}, driver {card['driver']}, PyTorch {card['torch']}, {date.today()}"
    document: dict[str, Any] = {
        "name": profile_name(card["name"], emulated),
        "device_name": card["name"],
        "checked": None if emulated else f"{len(found)} constants were measured on {setting}",
        "sources": {},
    }
    verb = "estimate, measured on an emulated card" if emulated else "measured"
    estimated = []
    for key, borrowed in nearest.constants().items():
        if key.startswith(_NOT_THE_CARDS):
            continue
        if constant := found.get(key):
            value, source = constant.value, f"{verb} {constant.how}".strip()
        else:
            value, source = borrowed, f"estimate, from the shipped {nearest.name}"
            estimated.append(key)
        section, _, name = key.partition(".")
        document.setdefault(section, {})[name] = value
        document["sources"][key] = source
    document["memory"]["pinned_limit"] = None
    try:
        profile = DeviceProfile.model_validate(document)
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"]))
        raise MachineFault(
            f"{place} was measured wrongly ({problem['msg']}); try again on an idle GPU"
        ) from error
    kind = "an emulated card, not on hardware" if emulated else "a real card"
    return Draft(profile, f"Measured on {kind}: {setting}.", list(found), estimated, nearest.name)


def _nearest(card: Mapping[str, Any], chip: Mapping[str, int] | None) -> DeviceProfile:
    def distance(other: DeviceProfile) -> tuple[int, ...]:
        theirs = other.chip.model_dump()
        likeness = ("major", "minor", "multiprocessors") if chip else ()
        release = tuple(map(int, other.driver.cuda.split(".")))
        return (
            other.device_name != card["name"],
            *(abs(theirs[name] - (chip or theirs)[name]) for name in likeness),
            abs(other.memory.total - card["total"]),
            # Graphs became far cheaper with CUDA 12.4.
            (release < (12, 4)) != (card["cuda"] < 12040),
        )

    return min((load_profile(name, Path.cwd()) for name in shipped_profiles()), key=distance)


def _exact(size: int) -> int | str:
    """In the largest unit that loses nothing."""
    units = ((MiB, "MiB"), (KiB, "KiB"))
    return next((f"{size // n} {name}" for n, name in units if size and size % n == 0), size)
