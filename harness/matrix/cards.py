"""What `gpu` in an `expect` entry can name: a card, by the words of NVML's name, or a profile."""

import difflib
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import islice, pairwise
from pathlib import Path

from harness.emulator import parse_box
from harness.errors import BadInput
from harness.gpus.profiles import DeviceProfile, load_profile, shipped_profiles
from harness.matrix.location import Location
from harness.text import read_text

#: Real cards, with the memory sizes that NVML puts in their names. The likeliest come first.
_CARDS = """
    L4, H100 80 94 96, A100 40 80, H200 141, L40S, T4, A10G, A10, B200, V100 16 32, L40, L20,
    H20 96, H20-3e, H800 80, A800 40 80, GH200 96 120 144 480, GB200, GB300, GB10, B100, B300, L2,
    A2, A16, A30, A30X, A40, A10M, A100X, T4G, T10, V100S 32, P100 12 16, P40, P4, M40 24, M60, K80,
    GV100, GP100, TITAN V, TITAN X, TITAN Xp, TITAN RTX, Orin, Thor
"""
#: GeForce and workstation cards, which are too many to list.
_MODEL = re.compile(
    r"(rtx|gtx)?(10|16|20|30|40|50)[3-9]0(ti|d)?"
    r"|(rtx|pro)?([2-6]000d?|4500|5500|5880|8000)"
    r"|(rtx)?a(400|500|[1-6]000|[45]500)|t(400|600|1000|1200|2000)|p[2456]000"
)
_BRANDS = ("nvidia", "tesla", "geforce", "quadro")
#: Words that say which make or variant of a card it is.
_VARIANT = re.compile(
    r"nvidia|tesla|geforce|quadro|grid|rtx|gtx|pro|ti|super|d|v2|laptop|gpu|max|q|with|design|sff|"
    r"ada|generation|blackwell|server|workstation|edition|sxm\d?|pcie|nvl|hbm\de?|ac|dgxs|ls|fhhl|"
    r"mig|\d+[gqc]"
)
#: How many YAML files near a matrix are looked at for profiles.
_NEARBY_FILES = 200


def card_words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=\d) ?gi?b\b", "", name.lower()))


def is_card(card: str, gpu_name: str) -> bool:
    """Whether each word of `card` is a whole word of NVML's name, so that L4 is not an L40S."""
    words = card_words(gpu_name)
    joined = {first + second for first, second in pairwise(words)}
    return joined.union(words).issuperset(card_words(card))


def is_profile(card: str, profile: str | None) -> bool:
    return profile is not None and card_words(card) == card_words(profile)


class CardNames:
    """The real cards, and the profiles that are shipped, emulated or near the matrix."""

    def __init__(
        self, base: Path, emulate: str, present: Iterable[tuple[str, str | None]] = ()
    ) -> None:
        self._base = base
        self._emulate = emulate
        self._present = list(present)

    def refuse_misspelt(self, card: str, at: Location) -> None:
        """Raises if the name is unknown, and close to one that is known."""
        if not self._knows(card) and self._closest(card):
            self.require(card, at)

    def require(self, card: str, at: Location) -> None:
        if not self._knows(card):
            close = self._closest(card)
            hint = f"Did you mean {close!r}?" if close else "Name one such as L4 or A100-40."
            raise at.error(
                f"gpu: {card!r} is no card or profile that we know, so this expect matches "
                f"nothing. {hint} For a card that we lack, put a profile with its device_name "
                "beside the matrix."
            )

    def _knows(self, card: str) -> bool:
        return _is_real(card) or any(
            is_card(card, name) or is_profile(card, profile) for name, profile in self._gpus
        )

    def _closest(self, card: str) -> str | None:
        names = [*_suggestions(), *(profile for _, profile in self._gpus if profile)]
        words = card_words(card)
        typed = "".join(word for word in words if not difflib.get_close_matches(word, _BRANDS))

        def likeness(name: str) -> float:
            known = "".join(card_words(name))
            if sorted(known) == sorted(typed) or known == typed.replace("o", "0"):
                return 1
            return difflib.SequenceMatcher(None, typed, known).ratio()

        best = max(names, key=likeness)
        return best if likeness(best) >= 0.6 else None

    @cached_property
    def _gpus(self) -> list[tuple[str, str | None]]:
        return [*self._present, *((each.device_name, each.name) for each in self._profiles())]

    def _profiles(self) -> Iterator[DeviceProfile]:
        # A broken profile is reported where it is used.
        with suppress(BadInput):
            yield parse_box(self._emulate, self._base).profile
        for name in shipped_profiles():
            yield load_profile(name, self._base)
        for folder in dict.fromkeys([self._base.absolute(), Path.cwd()]):
            files = (file for pattern in ("*.y*ml", "*/*.y*ml") for file in folder.glob(pattern))
            for file in islice(filter(os.path.isfile, files), _NEARBY_FILES):
                with suppress(BadInput, OSError):
                    if re.search(r"\b(extends|device_name)\W?:", read_text(file)):
                        yield load_profile(str(file), folder)


def _is_real(card: str) -> bool:
    words = [word for word in card_words(card) if not _VARIANT.fullmatch(word)]
    if any(map(_MODEL.fullmatch, words)):
        return all(_MODEL.fullmatch(word) or re.fullmatch(r"\d\d?", word) for word in words)
    if "mig" in card_words(card):  # A slice's name ends with its own size.
        words = words[:1]
    return any(is_card(" ".join(words), name) for name in _CARDS.split(","))


def _suggestions() -> list[str]:
    names = [re.sub(r"( \d+)+$", "", name.strip()) for name in _CARDS.split(",")]
    return [*names, "A100-40", "A100-80", "RTX 4090", "RTX 5090", "RTX 3090", "RTX A6000"]
