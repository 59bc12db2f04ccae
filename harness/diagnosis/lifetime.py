"""Advice for failures that an engine's past explains: a sleep, or an engine before it."""

from collections.abc import Iterator

from harness.diagnosis.context import Context
from harness.results.failure import Failure, Holders
from harness.units import format_size

_EMPTY = "call torch.cuda.empty_cache()"
_OFFLOAD = "free them or move them to the CPU, and call torch.cuda.empty_cache(),"


def earlier_engines(context: Context, large: int) -> Iterator[str]:
    """Nothing unless they hold at least `large`."""
    earlier = context.earlier
    total = sum(earlier.sizes)
    if total >= large:
        parts = {
            "KV cache": earlier.kv_cache_bytes,
            "weights": earlier.weights_bytes,
            "other allocations": total - earlier.kv_cache_bytes - earlier.weights_bytes,
        }
        part = max(parts, key=parts.__getitem__)
        count = sum(size >= total / 100 for size in earlier.sizes)
        who = f"{count} earlier engines" if count > 1 else "An earlier engine"
        finding = (
            f"{who} in this process still hold{'s' * (count == 1)} {format_size(total)}, of which "
            f"{format_size(parts[part])} is {'their' if count > 1 else 'its'} {part}"
        )
        if earlier.running_bytes > total / 2:
            yield f"{finding}: shut it down and delete it first, or leave room for both."
        else:
            yield f"{finding}: drop what still refers to that, or start the next in a new process."
        if context.engine.title == "vLLM":
            yield "With VLLM_ENABLE_V1_MULTIPROCESSING=1, vLLM gives each engine its own process."
    for sibling in context.siblings[:1]:
        if sibling.is_earlier_engine and sibling.bytes >= large:
            yield (
                f"An earlier engine of this command, in process {sibling.pid}, still holds "
                f"{format_size(sibling.bytes)}: shut it down and wait for that process to exit, "
                "or leave room for both."
            )


def failed_wake(failure: Failure, context: Context) -> Iterator[str]:
    """What took the room while the engine slept, largest first."""
    waking, held = context.waking, failure.holders or Holders()
    if waking is None:
        return
    short = max((failure.requested_bytes or 0) - (failure.free_bytes or 0), 0)
    cached = min(waking.cached_bytes, held.fragmentation_bytes or 0)
    takers = [
        (cached, "PyTorch's cache holds {} of freed blocks", _EMPTY),
        (waking.new_tensor_bytes, "Tensors made during the sleep hold {}", _OFFLOAD),
        (waking.new_non_torch_bytes, "{} more is held outside PyTorch", "release it"),
    ]
    others = held.neighbour_bytes or 0
    for sibling in context.siblings:
        others -= sibling.bytes
        who = f"Process {sibling.pid} of this command holds {{}}"
        takers += [
            (sibling.cached_bytes, f"{who} of freed blocks in its cache", f"{_EMPTY} there"),
            (sibling.bytes - sibling.cached_bytes, f"{who} in use", "have it offload or free that"),
        ]
    takers.append((others, "Other processes hold {}", "have them give it back"))
    takers.sort(key=lambda taker: -taker[0])
    opening = f"Waking is {format_size(short)} short. " if short else ""
    for size, finding, cure in takers[:2]:
        # A small holder is normal, and freeing it would cure nothing.
        if size > max(short, takers[0][0]) / 4:
            enough = "" if size >= short else ", though that alone is not enough"
            yield f"{opening}{finding.format(format_size(size))}: {cure} before waking{enough}."
            opening = ""
