"""Advice for SGLang, whose budget works unlike vLLM's.

Its share covers the weights and the KV cache alone, and there is no profile run. Graphs,
workspaces and activations must fit in the rest. So no smaller batch, graph or context gives the
cache more room, and only a smaller cache gives them more. Sentences are written as in `cures`.
"""

import re
from collections.abc import Iterator

from harness.diagnosis.context import Context, squash
from harness.diagnosis.cures import FP8_CACHE, QUANTIZE
from harness.results.failure import Failure, Holders
from harness.units import GiB, format_size

Sentence = tuple[str, ...]

_SMALLER_WEIGHTS = ("raise {tp}", QUANTIZE)
#: Workspaces and one step need about this much outside the share.
_LEAST_RESERVE = GiB
_LARGE_CARD = 140 * GiB
_NUMBER = r"(\d{1,6}\.\d{1,20})"


def small_cache(failure: Failure, context: Context) -> Iterator[Sentence]:
    """The share left no room for a cache, or the cache filled while serving."""
    message = squash(failure.message)
    if "req_slots" in message or "smallernumberfor" in message:
        yield "The engine ran out of slots for requests, not of GPU memory", "lower {seqs}"
    elif failure.phase == "serve":
        larger = "raise {cap}" if context.capped_cache else "raise {share}"
        yield (
            "The engine ran out of slots in its own KV cache, not of GPU memory",
            *("lower {seqs}", larger, FP8_CACHE),
            "lower {tokens}" if "prefillout" in message else "raise {caution}",
        )
    else:
        least = re.search(rf"staticabove{_NUMBER}", message)
        size = context.free_at_start or failure.capacity_bytes or _LARGE_CARD
        if least and (1 - float(least[1])) * size < _LEAST_RESERVE:
            yield "The weights fill the GPU, so no share leaves room to serve", *_SMALLER_WEIGHTS
        else:
            above = f"set {{share}} above {least[1]}, where the cache begins" if least else None
            yield "The weights leave none of the share for the KV cache", above or "raise {share}"
            yield "Smaller weights leave the cache more", *_SMALLER_WEIGHTS
    if (others := (failure.holders or Holders()).neighbour_bytes or 0) >= GiB:
        yield f"Other processes hold {format_size(others)} of the GPU", "stop them", "use another"


def unbalanced(failure: Failure) -> Iterator[Sentence]:
    """The rank that complains is one whose GPU is free."""
    found = re.search(rf"load_memory={_NUMBER},local_gpu_memory={_NUMBER}", squash(failure.message))
    finding = "Another rank's GPU has much less free than this one's"
    if found:
        least, own = (format_size(round(float(size) * GiB)) for size in found.groups())
        finding = f"Another rank's GPU has only {least} free, where this one's has {own}"
    yield finding, "find the other processes there with nvidia-smi, and stop them"
    yield (
        "SGLang can also start anyway, and give every rank the cache that the fullest GPU allows",
        "set SGLANG_ENABLE_TP_MEMORY_INBALANCE_CHECK=0",
    )


def out_of_memory(failure: Failure, context: Context) -> Iterator[Sentence]:
    """The GPU ran out, after the weights were loaded."""
    smaller = "lower {cap}" if context.capped_cache else "lower {share}"
    cache = _largest_cache(failure, context)
    missing = (failure.requested_bytes or 0) - (failure.free_bytes or 0)
    can_shrink = cache is None or cache > missing
    if failure.phase == "kv_cache" and "self.req_to_token=" not in context.traceback:
        yield "The cache was sized for more memory than is free", smaller
        return
    finding, *cures = _demand(failure, context)
    if not can_shrink:
        yield f"{finding}, and the KV cache is too small to make room", *cures, *_SMALLER_WEIGHTS
        return
    if not context.capped_cache:
        size = failure.capacity_bytes or context.free_at_start
        now = f" from {context.share:g}" if context.share else ""
        smaller += now + f" (each 0.01 frees about {size / 100 / GiB:.1f} GiB)" * bool(size)
    yield f"{finding} beside the weights and the KV cache", smaller
    # Left unset, the share rises as these fall.
    proviso = "" if context.capped_cache else " (set the share too, or the cache takes the saving)"
    if cures:
        yield f"It can also be made smaller{proviso}", *cures
    if failure.phase == "serve" and re.search("logprob|log_softmax", context.traceback):
        yield "The log-probabilities of prompts take much", "leave {logprobs} out of requests"


def _demand(failure: Failure, context: Context) -> Sentence:
    """What did not fit, and the cures that make it smaller."""
    chunk = "set {tokens} to a few thousand" if context.unchunked else "lower {tokens}"
    graphs = [
        *["lower {prefill_graphs}"] * (not context.eager_prefill),
        *["lower {decode_graphs}"] * (not context.eager_decode),
    ]
    if failure.phase == "kv_cache":
        return "The table of requests does not fit", "lower {seqs}", "lower {length}"
    if re.search(r"flashinfer_backend\.py.*inget_buffer", context.traceback):
        return ("FlashInfer's workspace, whose size no batch changes, does not fit",)
    if failure.phase == "warmup":  # No graph exists yet.
        return "The warm-up does not fit", "lower {seqs}", chunk
    if failure.phase == "capture":
        mode = failure.graph_mode or ""
        if "prefill" in mode:  # These come first.
            return "The prefill capture does not fit", "lower {prefill_graphs}"
        if mode == "piecewise":
            return "The prefill capture does not fit", "lower {piecewise_graphs}"
        if mode:
            return "The decode capture does not fit", *graphs[::-1]
        return "The graph capture does not fit", "lower {graphs}"
    if "inforward_decode" in context.traceback:
        return "A decode step does not fit", "lower {seqs}"
    if "inforward_extend" in context.traceback:
        return "A prefill step does not fit", chunk
    return "A step does not fit", chunk, "lower {seqs}"


def _largest_cache(failure: Failure, context: Context) -> float | None:
    """No lower share frees more than this. A log's last pool may be only a draft model's."""
    held = failure.holders or Holders()
    if context.share and failure.capacity_bytes and held.weights_bytes:
        return context.share * failure.capacity_bytes - held.weights_bytes
    return None
