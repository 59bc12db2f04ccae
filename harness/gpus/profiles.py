"""Device profiles: every constant of an emulated card, with where it came from."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from harness.bounded_yaml import load_yaml
from harness.errors import BadInput
from harness.text import read_text
from harness.units import format_size, parse_size

_CARDS = Path(__file__).with_name("cards")
_DEFAULTS = _CARDS / "defaults.yaml"

Size = Annotated[int, BeforeValidator(parse_size), Field(le=1 << 42)]
Count = Annotated[int, Field(ge=0, le=1 << 20)]
Positive = Annotated[int, Field(gt=0, le=1 << 20)]
GpuIndex = Annotated[int, Field(ge=0, lt=16)]
OneLine = Annotated[str, Field(pattern=r"^\S[^\n]*$", max_length=79)]


class _Section(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", defer_build=True, coerce_numbers_to_str=True
    )


class Memory(_Section):
    #: As NVML reports it. CUDA's total is this less `reserved`.
    total: Size
    reserved: Size
    #: What each process pays for using the card at all.
    context: Size
    #: The step in which the driver hands out memory.
    page: Size
    #: Pinned host memory, over all the processes of the box.
    pinned_limit: Annotated[Size, Field(gt=0)] | None

    @model_validator(mode="after")
    def _check(self) -> Memory:
        if self.page < 4096 or self.page.bit_count() != 1:
            raise ValueError("page must be a power of two, and at least 4 KiB")
        if self.reserved + self.context >= self.total:
            raise ValueError(
                f"a total of {format_size(self.total)} leaves nothing after reserved "
                f"({format_size(self.reserved)}) and context ({format_size(self.context)}); "
                "raise it or lower them"
            )
        return self


class Chip(_Section):
    major: Positive
    minor: Count
    multiprocessors: Positive
    threads_per_multiprocessor: Positive
    blocks_per_multiprocessor: Positive
    shared_memory_per_multiprocessor: Size
    l2_cache: Size
    clock_mhz: Positive
    memory_clock_mhz: Positive
    memory_bus_bits: Positive


class Driver(_Section):
    version: OneLine
    cuda: Annotated[str, Field(pattern=r"^\d\d(\.\d\d?)?$")]


class Links(_Section):
    peer_access: bool
    nvlinks: Count
    #: The step in which buffers for NVSwitch multicast are best allocated; 0 for no multicast.
    multicast_page: Size


class Modules(_Section):
    """Code, which is loaded when it is first used."""

    first_kernel: Size
    kernel: Size


class Handles(_Section):
    cublas: Size
    stream: Size


class Graphs(_Section):
    """What instantiating a graph takes."""

    executable: Size
    kernel_node: Size
    blas_node: Size
    copy_node: Size
    memset_node: Size
    other_node: Size
    #: What a kernel node takes on top when its arguments are this large. The first KiB is free.
    arguments_2kib: Size
    arguments_4kib: Size


class Nccl(_Section):
    #: Once per process and GPU.
    library: Size
    #: Once more, at the first collective between ranks.
    first_kernel: Size = 0
    communicator: Size
    #: Several ranks get fewer channels than one does. 0 charges them `communicator` too.
    multi_rank_communicator: Size = 0
    #: One channel's buffers. A communicator connects `channels` of them at its first collective,
    #: and `peer_channels` at its first send to, or receive from, each peer.
    connection: Size
    channels: Count
    peer_channels: Count


class NvmlQuirks(_Section):
    """Ways in which NVML misleads in containers and on some hosts."""

    hide_processes: bool = False
    host_pids: bool = False
    hide_process_memory: bool = False
    reverse_order: bool = False
    mig: bool = False
    #: The part of a context that NVML books to no process.
    unbooked: Size = 0
    #: GPUs that NVML counts and cannot open, and that CUDA leaves out of its numbering.
    forbidden: tuple[GpuIndex, ...] = ()
    lost: tuple[GpuIndex, ...] = ()
    #: CUDA refuses to start, as on a driver that is too old for the wheel.
    old_driver: bool = False
    #: As on GB10: the memory is the host's, and NVML gives no figure for it.
    unified_memory: bool = False
    #: As on GH200: each GPU is a NUMA node, and this much of the kernel's cache counts as used.
    page_cache: Size = 0


class DeviceProfile(_Section):
    name: OneLine
    #: As NVML and CUDA give it.
    device_name: OneLine
    #: Which real figures it was compared with, if any.
    checked: str | None = None
    #: How far off memory outside PyTorch may be, as a share of it. See `error_share`.
    error: Annotated[float, Field(ge=0, le=10)] | None = None
    memory: Memory
    chip: Chip
    driver: Driver
    links: Links
    modules: Modules
    handles: Handles
    graphs: Graphs
    nccl: Nccl
    nvml: NvmlQuirks = Field(default_factory=NvmlQuirks)
    #: By key (`memory.total`) or by section. The source of an estimate starts with that word.
    sources: dict[str, str] = Field(default_factory=dict, repr=False)

    @model_validator(mode="after")
    def _check(self) -> DeviceProfile:
        if self.nvml.unbooked > self.memory.context:
            raise ValueError("nvml.unbooked is a part of memory.context, and cannot exceed it")
        return self

    def __hash__(self) -> int:
        return hash((self.name, self.memory))

    @property
    def cuda_total_bytes(self) -> int:
        return self.memory.total - self.memory.reserved

    @property
    def error_share(self) -> float:
        """docs/explanation/accuracy.md gives the basis for the two defaults."""
        if self.error is not None:
            return self.error
        return 0.1 if self.checked else 0.5

    def constants(self) -> dict[str, Any]:
        """Every constant, by a key such as `memory.total`."""
        return {
            f"{name}.{key}": value
            for name, section in self
            if isinstance(section, _Section)
            for key, value in section
        }

    def source(self, key: str) -> str | None:
        """Where a constant, such as `memory.total`, came from."""
        return self.sources.get(key) or self.sources.get(key.partition(".")[0])


def shipped_profiles() -> list[str]:
    return sorted(path.stem for path in _CARDS.glob("*.yaml") if path != _DEFAULTS)


def load_profile(name_or_path: str, base: Path) -> DeviceProfile:
    """A shipped profile, or a YAML file whose path is taken from `base`."""
    path = _locate(name_or_path, base)
    try:
        return DeviceProfile.model_validate(_resolve(path, ()))
    except ValidationError as error:
        problems = "; ".join(_explain(problem) for problem in error.errors()[:3])
        raise BadInput(f"{path}: {problems}") from None


def _locate(name_or_path: str, base: Path) -> Path:
    def plain(name: str) -> str:
        return re.sub(r"[ _-]", "", name).lower()

    for name in shipped_profiles():
        if plain(name) == plain(name_or_path):
            return _CARDS / f"{name}.yaml"
    path = base / Path(name_or_path).expanduser()
    if path.is_file():
        return path.resolve()
    if "/" in name_or_path or path.suffix in (".yaml", ".yml"):
        raise BadInput(f"there is no device profile at {path}")
    raise BadInput(
        f"unknown GPU {name_or_path!r}{_suggest(name_or_path.upper(), shipped_profiles())}. "
        f"Choose one of {', '.join(shipped_profiles())}, or give the path of a profile."
    )


def _read(path: Path) -> dict[Any, Any]:
    try:
        document = load_yaml(read_text(path))
    except (yaml.YAMLError, ValueError) as error:
        raise BadInput(f"{path} is not valid YAML: {error}") from None
    if not isinstance(document, dict):
        raise BadInput(f"{path}: a profile is a mapping, such as `extends: L4`")
    return document


def _resolve(path: Path, children: tuple[Path, ...]) -> dict[Any, Any]:
    """The file's keys, laid over those of the profile that it extends."""
    if path in children:
        raise BadInput(f"{path} extends itself; point `extends` at a shipped card")
    own = _read(path)
    if (parent := own.pop("extends", None)) is None:
        merged = _read(_DEFAULTS)
    else:
        merged = _resolve(_locate(str(parent), path.parent), (*children, path))
    # Figures that checked the parent say nothing of a changed profile.
    merged |= {"name": path.stem, "checked": None}
    if isinstance(nccl := own.get("nccl"), dict) and "communicator" in nccl:
        # A file that gives one cost means it for every communicator.
        nccl.setdefault("multi_rank_communicator", 0)
    for name, value in own.items():
        if isinstance(value, dict) and name != "sources":
            cited = own.get("sources")
            default = cited.get(name) if isinstance(cited, dict) else None
            merged["sources"] |= {
                f"{name}.{key}": default or f"set in {path.name}" for key in value
            }
    for name, value in own.items():
        if name == "sources" and not isinstance(value, dict):
            raise BadInput(f"{path}: sources must map keys, such as memory.total, to text")
        both_sections = isinstance(value, dict) and isinstance(merged.get(name), dict)
        merged[name] = merged[name] | value if both_sections else value
    return merged


def _suggest(word: str, choices: Iterable[str]) -> str:
    close = difflib.get_close_matches(word, list(choices), n=1)
    return f" (did you mean {close[0]}?)" if close else ""


def _explain(problem: Any) -> str:
    key = ".".join(str(part) for part in problem["loc"][:2])
    if problem["type"] == "missing":
        return f"{key} is missing (set it, or start from a shipped profile with `extends: L4`)"
    if problem["type"] == "model_type":
        example = next(known for known in _keys() if known.startswith(f"{key}."))
        return f"{key} is a section: write its keys under it, such as {example}"
    if problem["type"] == "extra_forbidden":
        misplaced = [known for known in _keys() if known.endswith(f".{problem['loc'][-1]}")]
        hint = f" (did you mean {misplaced[0]}?)" if misplaced else _suggest(key, _keys())
        return f"unknown key {key}{hint}"
    return f"{key}: {problem['msg'].removeprefix('Value error, ')}"


def _keys() -> list[str]:
    return ["extends", *DeviceProfile.model_fields, *load_profile("L4", _CARDS).constants()]
