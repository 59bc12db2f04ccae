"""The numbers in a failure's message, and what they say about who held the memory."""

import re

from harness.diagnosis.logs.occurrences import Occurrence
from harness.diagnosis.logs.progress import PhaseLog
from harness.diagnosis.logs.transcript import Statement, squash
from harness.results.failure import Failure, Holders
from harness.units import GiB, parse_size

#: `{name}` is a size with its unit, `{name:unit}` a bare number, and `*` a few other characters.
#: For each name the first form that is found wins.
_FORMS = (
    # PyTorch since 2.1, which spelt it "capacty" at first
    "Tried to allocate {requested}",
    "total capac* of {capacity}",
    "of which {free} is free",
    "this process has {process} memory in use",
    "{allocated} is allocated by PyTorch",
    "{pools} allocated in private pools",
    "{unallocated} is reserved by PyTorch but unallocated",
    # Earlier PyTorch, and the cudaMallocAsync back end
    "; {capacity} total capacity",
    "; {allocated} already allocated",
    "; {free} free",
    "; {reserved} reserved in total",
    "; {unallocated} cached",
    "Requested : {requested}",
    "Device limit : {capacity}",
    "Free (according to CUDA): {free}",
    "Currently allocated : {allocated}",
    # vLLM
    "{requested} KV cache is needed",
    "available KV cache memory ({free}",
    "({free:GiB}/{capacity}) on startup",
    "desired GPU memory utilization (*, {requested})",
    # TensorRT-LLM
    "Total GPU memory (GiB): {capacity:GiB}",
    # The reference engine
    "asks for {requested} of this GPU's {capacity}, but only {free} is free",
    "needs {requested} of KV cache",
    "the budget leaves {free}",
    # SGLang, NCCL, CuPy, NumPy, TensorRT, JAX and others
    "Requesting {requested} but only have {free} free",
    "cudaHostRegister({requested})",
    "cudaHostRegister of {requested}",
    "(size {requested:B})",
    "/dev/shm/* to {requested}",
    "Out of memory allocating {requested}",
    "Requested amount of GPU memory ({requested}",
    "Requested size was {requested}",
    "memory allocation of {requested}",
    "unable to mmap {requested}",
    "alloc {requested}",
    "alloc async {requested}",
    "Unable to allocate {requested}",
    "Failed to allocate {requested}",
    "memory while trying to allocate {requested}",
)
_NUMBER = r"\d{1,20}(?:,\d{3}){0,6}(?:\.\d{1,20})?"
#: NumPy writes "149. GiB".
_SIZE = rf"{_NUMBER}\.?(?:[kmgt]i?b|[pe]ib|bytes|b)"
_DEVICE = re.compile(r"gpu(\d{1,3})(?:has|;)|ondevice(?:cuda:)?(\d{1,3})|:\d+:\d+\[(\d{1,3})\]")
_RANKS = (
    r"\[rank ?(\d{1,6})\]",
    r"\brank[ =:]?(\d{1,6})\b",
    r"\[\d+,(\d{1,6})\]<|\[default(\d{1,6})\]|^ *(\d{1,4}):(?: |$)",
)
_AXIS = re.compile(r"(?<![A-Za-z])([DTP]P)(\d{1,4})")
_LONGEST_MESSAGE = 1500
_LARGEST_GPU = 1024 * GiB


def _compile(form: str) -> tuple[re.Pattern[str], dict[str, str]]:
    pattern, units = "", {}
    for index, part in enumerate(re.split(r"[{}]", form)):
        if index % 2 == 0:
            pattern += re.escape(squash(part)).replace(r"\*", ".{0,30}?")
        else:
            name, _, units[part.partition(":")[0]] = part.partition(":")
            pattern += rf"(?<![\d.])(?P<{name}>{_NUMBER if units[name] else _SIZE})"
    return re.compile(pattern), units


_PATTERNS = [_compile(form) for form in _FORMS]


def detail(occurrence: Occurrence) -> str:
    """The message with the rows after it, since some span several and wraps are a guess."""
    transcript, position = occurrence.transcript, occurrence.position
    stop = occurrence.statement.last + 1
    while stop < len(transcript.lines) and transcript.starts[stop] < position + _LONGEST_MESSAGE:
        if stop in transcript.exceptions or transcript.lines[stop].text.startswith("  File"):
            break
        stop += 1
    text = transcript.text[position : min(transcript.starts[stop], position + _LONGEST_MESSAGE)]
    # Another process may have written its own message to the same stream.
    again = text.find(text[:24], 24)
    return occurrence.lead[-300:] + (text if again < 0 else text[:again])


def sizes(text: str) -> dict[str, int]:
    """The bytes that a squashed message states, by their names in `_FORMS`."""
    found: dict[str, int] = {}
    for pattern, units in _PATTERNS:
        if match := pattern.search(text):
            for name, unit in units.items():
                found.setdefault(name, _bytes(match[name] + unit))
    # Under WSL and in some containers the driver reports nonsense, such as 2**64 bytes or none.
    for name in ("free", "process"):
        if found.get(name, 0) > found.get("capacity", _LARGEST_GPU):
            del found[name]
    if "process" in found and found["process"] < found.get("allocated", 0):
        del found["process"]
    if "reserved" in found and "allocated" in found:
        found["unallocated"] = max(0, found["reserved"] - found["allocated"])
    return found


def _bytes(size: str) -> int:
    size = re.sub(r",|\.(?!\d)", "", size)
    if tebibytes := {"pib": 1 << 10, "eib": 1 << 20}.get(size[-3:]):
        return parse_size(f"{size[:-3]}TiB") * tebibytes
    return parse_size(size)


def device(text: str) -> int | None:
    match = _DEVICE.search(text)
    return int(match[match.lastindex or 0]) if match else None


def rank(statement: Statement, writers: list[str]) -> int | None:
    """From the line's prefix. `writers` are the prefixes of all processes."""
    for pattern in _RANKS:
        if match := re.search(pattern, statement.prefix, re.I):
            return int(match[match.lastindex or 0])
    place = {axis: int(index) for axis, index in _AXIS.findall(statement.prefix)}
    if not place:
        return None
    # SGLang's TP number counts through all replicas; vLLM's starts again in each.
    if "TP" in place and "pid=" not in statement.prefix:
        return place["TP"]
    seen = [pair for writer in (*writers, statement.prefix) for pair in _AXIS.findall(writer)]
    number = 0
    for axis in ("DP", "PP", "TP"):
        size = 1 + max((int(index) for name, index in seen if name == axis), default=0)
        number = number * size + place.get(axis, 0)
    return number


def holders(failure: Failure, text: str, history: PhaseLog) -> Holders | None:
    """Who had the GPU's memory, by the message and the lines before it."""
    found, held = sizes(text), Holders()
    if failure.kind == "startup_free_memory":
        if "capacity" in found and "free" in found:
            held.neighbour_bytes = found["capacity"] - found["free"]
    elif failure.kind in ("device_oom", "driver_oom", "kv_cache_too_small"):
        # A figure from an earlier engine in the same log must not count.
        if failure.phase != "load":
            held.weights_bytes = history.figure("weights")
        if failure.phase not in ("load", "profile", "kv_cache"):
            held.kv_cache_bytes = history.figure("kv_cache")
        if "allocated" in found:
            _split(held, found, text)
        elif failure.phase in ("warmup", "serve"):
            sizes_logged = [history.figure(name) for name in ("graph", "prefill_graph")]
            held.graph_bytes = sum(filter(None, sizes_logged)) or None
    return held if held != Holders() else None


def _split(held: Holders, found: dict[str, int], text: str) -> None:
    """Divide up the card by PyTorch's own account."""
    held.graph_bytes = found.get("pools")
    held.fragmentation_bytes = found.get("unallocated")
    tensors = found["allocated"] - found.get("pools", 0)
    for name in ("weights_bytes", "kv_cache_bytes"):
        size = getattr(held, name) or 0
        if size > tensors:
            setattr(held, name, None)
        else:
            tensors -= size
    held.tensor_bytes = max(0, tensors)

    reserved = found["allocated"] + found.get("unallocated", 0)
    listed = re.findall(rf"process\d+has({_SIZE})memoryinuse", text)
    others = sorted(_bytes(size) for size in listed)
    others = [size for size in others if size <= found.get("capacity", _LARGEST_GPU)]
    own = found.get("process")
    if own is None:
        # In a container PyTorch does not know its own pid, and lists itself among the others.
        own = next((size for size in others if size >= reserved), None)
        if own is None:
            return
        others.remove(own)
    held.non_torch_bytes = max(0, own - reserved)
    held.neighbour_bytes = sum(others) or None
