"""What to try, given what ran out, when, who held the rest, and how the run was set up."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from harness.diagnosis import lifetime, sglang
from harness.diagnosis.context import Context, squash
from harness.diagnosis.cures import BY_PHASE, EARLIER_RELEASE, FP8_CACHE, KNOWN, QUANTIZE, WAKING
from harness.diagnosis.engines import SCRIPT, TRAINING, UNKNOWN
from harness.results.failure import Failure, Holders
from harness.units import GiB, format_size

_MOST = 3
_ON_THE_CARD = ("device_oom", "driver_oom", "kv_cache_too_small", "startup_free_memory")
#: Above this share, what is left no longer covers the memory that engines do not plan for.
_TOP_SHARE = 0.95
#: The mask for ten million tokens is smaller than this.
_BEYOND_ANY_LENGTH = 1 << 50
_LARGEST_CARD = 288 * GiB
#: A charge to the budget from this size up is worth naming. Real graphs stay below the second.
_LARGE_CHARGE, _IMPLAUSIBLE_GRAPHS = 2 * GiB, 16 * GiB


def advise(failure: Failure, context: Context | None = None) -> list[str]:
    """Up to three sentences, the likeliest cure first; by default in a matrix's words."""
    sentences = _Adviser(failure, context or Context()).sentences()
    return [sentence for sentence in sentences if sentence][:_MOST]


def is_absurd(failure: Failure) -> bool:
    """Whether one allocation asked for so much, a TiB or more, that its size is the fault."""
    unprintable = re.search(r"allocate(?:morethan1eb|-\d)", squash(failure.message))
    huge = (failure.requested_bytes or 0) >= 1024 * GiB
    return failure.kind.endswith("_oom") and bool(unprintable or huge)


@dataclass(frozen=True)
class _Adviser:
    failure: Failure
    context: Context

    @property
    def held(self) -> Holders:
        return self.failure.holders or Holders()

    @property
    def text(self) -> str:
        return self.context.traceback + squash(self.failure.message)

    def say(self, finding: str, *cures: str) -> str:
        """Empty if none of the cures applies."""
        flags = self.context.engine.flags
        if self.context.fixed_cache and "cache_bytes" in flags:
            flags = flags | {"share": flags["cache_bytes"]}
        left = [
            cure.format_map(flags)
            for cure in cures
            if flags.keys() >= set(re.findall(r"{(\w+)}", cure)) and not self._ruled_out(cure)
        ]
        if len(left) > 1:
            left[-1] = f"or {left[-1]}"
        return f"{finding}: {', '.join(left)}." if left else ""

    def say_each(self, sentences: Iterable[sglang.Sentence]) -> Iterator[str]:
        return (self.say(*sentence) for sentence in sentences)

    def _ruled_out(self, cure: str) -> bool:
        context = self.context
        rules = {
            "lower {graphs}": context.eager,
            "raise {share}": (context.share or 0) >= _TOP_SHARE and not context.fixed_cache,
            "lower {seqs}": context.max_seqs == 1,
            QUANTIZE: context.quantized,
            FP8_CACHE: context.fp8_cache,
        }
        return any(holds and cure.startswith(start) for start, holds in rules.items())

    def sentences(self) -> Iterator[str]:
        failure = self.failure
        if is_absurd(failure):
            yield (
                "No machine has room for a size like this: look for the shape behind it, such as "
                "an unintended broadcast, an overflow, or a length read from a failed peer."
            )
            if 0 < (failure.requested_bytes or 0) < _BEYOND_ANY_LENGTH:
                yield self.say("Masks and scores grow with a length's square", "lower {length}")
            return
        if failure.kind in ("device_oom", "driver_oom") and self._is_waking():
            yield from self._wake()
            return
        if failure.kind in _ON_THE_CARD and (
            earlier := list(lifetime.earlier_engines(self.context, self._large()))
        ):
            yield from earlier
            if failure.kind == "startup_free_memory":
                yield from self._share_what_is_left()
            return
        for kinds, pattern, sentence in KNOWN:
            text = squash(failure.message) if failure.kind == "not_memory" else self.text
            if failure.kind in kinds.split() and re.search(pattern, text):
                yield self.say(*sentence)
                if failure.kind in ("device_oom", "driver_oom"):
                    yield from self._holders()
                    return
                break
        yield from {
            "device_oom": self._gpu,
            "driver_oom": self._gpu,
            "pinned_host_oom": self._pinned,
            "host_oom": self._host,
            "shm_exhausted": self._shm,
            "kv_cache_too_small": self._small_cache,
            "startup_free_memory": self._startup,
        }.get(failure.kind, tuple)()

    def _is_waking(self) -> bool:
        phase = self.failure.phase
        guessed = self.failure.evidence != "probe" or phase == "unknown"
        return phase == "wake" or (guessed and bool(re.search(WAKING, self.text)))

    def _wake(self) -> Iterator[str]:
        if not self.context.waking:
            yield self.say(
                "The engine could not take back the memory that it gave up to sleep",
                "have the GPU's other user call torch.cuda.empty_cache() before wake_up",
                *("wake the weights and the KV cache apart (by tags)", "lower {share}"),
            )
            yield from self._holders(sleep_mode=True)
            return
        yield from lifetime.failed_wake(self.failure, self.context)
        yield self.say(
            "The engine can also take back less at once",
            *("wake the weights and the KV cache apart (by tags)", "lower {share}"),
        )

    def _pinned(self) -> Iterator[str]:
        finding = "Page-locked host memory ran out, not GPU memory"
        yield self.say(finding, "lower {host}") or f"{finding}: pin less, or set pin_memory=False."
        yield "WSL allows about 2 GB of it; elsewhere check the host's free RAM and `ulimit -l`."

    def _host(self) -> Iterator[str]:
        yield (
            "The host's RAM ran out, not the GPU's: raise the memory limit of the container, pod "
            "or job, or run fewer ranks on the node."
        )
        if self.context.engine is TRAINING:
            yield "Each rank has its own offloaded state and data loader workers: use less of both."
        elif self.failure.phase != "kv_cache":
            yield self.say("Each rank has its own host buffers", "lower {host}")

    def _shm(self) -> Iterator[str]:
        yield (
            "Enlarge /dev/shm: --shm-size or --ipc=host in Docker, an emptyDir with medium: Memory "
            "in Kubernetes."
        )
        workers = ", or use fewer data loader workers" * bool(re.search("loader|torch_", self.text))
        yield f"Remove files that dead processes left there{workers}."

    def _startup(self) -> Iterator[str]:
        failure, others = self.failure, self.held.neighbour_bytes
        if failure.phase == "profile":
            yield (
                "Another process changed its use of the GPU while the engine profiled: start "
                "instances one after another, or give each its own GPU."
            )
            return
        if "capacityisunbalanced" in self.text:
            yield from self.say_each(sglang.unbalanced(failure))
            return
        taken = 0
        if failure.free_bytes is not None and failure.capacity_bytes:
            taken = failure.capacity_bytes - failure.free_bytes
        if 0 < taken < GiB and self._percent_free >= 90:
            yield self.say("The share leaves too little for the engine's own context", self._fit)
            return
        if others is not None and failure.evidence == "probe" and others < taken / 2:
            yield (
                f"This process itself holds {format_size(taken - others)} of the GPU: free that "
                "and call torch.cuda.empty_cache(), or start the engine first."
            )
        else:
            yield (
                f"Other processes hold {format_size(others) if others else 'memory'} on the GPU: "
                "find them with nvidia-smi, and stop them or wait until they have exited."
            )
        yield from self._share_what_is_left()

    def _share_what_is_left(self) -> Iterator[str]:
        if self._percent_free >= 10:
            yield self.say("The GPU can be shared", self._fit)

    @property
    def _percent_free(self) -> int:
        free, capacity = self.failure.free_bytes, self.failure.capacity_bytes
        return 100 * free // capacity if free and capacity else 0

    @property
    def _fit(self) -> str:
        return f"lower {{share}} to {self._percent_free / 100} or less"

    def _small_cache(self) -> Iterator[str]:
        message, context = squash(self.failure.message), self.context
        if "mamba" in message or "num_cache_lines" in self.text:
            blocks = re.search(r"mambacacheblocks\((\d+)\)", message)
            yield self.say(
                "Each running sequence needs its own Mamba state, and the cache has too few",
                f"lower {{seqs}} to {blocks[1]} or less" if blocks else "lower {seqs}",
                *("raise {states}", "raise {share}"),
            )
            return
        if not context.engine.profiles:
            yield from self.say_each(sglang.small_cache(self.failure, context))
            return
        if self.failure.phase == "serve":
            yield self.say(
                "The engine ran out of slots in its own KV cache, not of GPU memory",
                *("lower {seqs}", "raise {share}", "lower {tokens}", FP8_CACHE),
            )
            yield "An engine should hold requests back before this, so try a newer release too."
            return

        estimate, room = context.graph_estimate_bytes, context.cache_room_bytes
        missing = (self.failure.requested_bytes or 0) - (room or self.failure.free_bytes or 0)
        large = max(missing, _LARGE_CHARGE)
        if estimate >= min(large, _IMPLAUSIBLE_GRAPHS) and not context.eager:
            yield self.say(
                f"An estimate of {format_size(estimate)} for CUDA graphs was taken off the budget",
                "set {estimate}=0 and leave the graphs room with a lower {share}",
                "lower {graphs}",
            )
            if estimate >= _IMPLAUSIBLE_GRAPHS:
                yield EARLIER_RELEASE
                return
        if context.non_torch_bytes >= large:
            yield (
                f"{format_size(context.non_torch_bytes)} of non-torch memory was taken off the "
                "budget: check that no other process is on the GPU, or go back to a release in "
                "which these settings fitted."
            )
        if context.activation_bytes >= large:
            yield self.say(
                f"The largest batch took {format_size(context.activation_bytes)} of the budget",
                *("lower {tokens}", "lower {seqs}"),
            )
        yield from self._budget(message)
        if (others := self.held.neighbour_bytes or 0) >= GiB:
            yield f"Other processes hold {format_size(others)}, which some engines count as theirs."

    def _budget(self, message: str) -> Iterator[str]:
        fits = re.search(r"(?:modellengthis|storedinkvcache\(|max_model_lento)(\d+)", message)
        # With no room at all, no length is short enough and no cache type small enough.
        nothing = re.search(
            "noavailablememory|nogpumemory|notenoughmemory|useupthebudget|asingletoken", message
        )
        length = f"lower {{length}} to {fits[1]} or less" if fits else "lower {length}"
        smaller = () if nothing or (fits and fits[1] == "0") else (length, FP8_CACHE)
        yield self.say("The budget leaves too little for the KV cache", "raise {share}", *smaller)
        batch = ("lower {tokens}", "lower {seqs}")
        yield self.say("What comes before the cache can shrink", "raise {tp}", *batch, QUANTIZE)

    def _gpu(self) -> Iterator[str]:
        failure, engine = self.failure, self.context.engine
        requested = failure.requested_bytes or 0
        if requested > (failure.capacity_bytes or _LARGEST_CARD):
            yield self.say(
                f"One allocation of {format_size(requested)} is larger than the whole GPU",
                "look for the shape behind it",
                *(() if failure.phase == "load" else ("lower {length}", "lower {tokens}")),
            )
            return
        yield from list(filter(None, self._holders()))[: _MOST - 1]
        if failure.phase == "sleep" and self.context.waking:
            left = (self.held.weights_bytes or 0) + (self.held.kv_cache_bytes or 0)
            if left >= self._large():
                yield (
                    f"The engine's weights and KV cache still hold {format_size(left)} while it "
                    "sleeps: check that all of it was put to sleep, or try another release."
                )
            yield "The engine was asleep, so the program's own work did not fit: make that smaller."
        elif failure.kind == "driver_oom" and failure.phase in ("load", "unknown"):
            yield (
                "The driver had no room for something outside PyTorch's allocator: check with "
                "nvidia-smi that no other processes fill the GPU."
            )
            # While SGLang loads, it has no cache and no batch yet.
            loading = failure.phase == "load" and not engine.profiles
            cures = ("raise {tp}", QUANTIZE) if loading else ("lower {seqs}", "lower {share}")
            yield self.say("If the GPU is this job's alone", *cures)
        elif not engine.profiles and failure.phase != "load":
            yield from self.say_each(sglang.out_of_memory(failure, self.context))
        elif failure.phase == "load" and "tp" not in engine.flags:
            yield self.say("The weights do not fit", "spread them over more GPUs", QUANTIZE)
        elif engine is TRAINING:
            yield self.say(
                "The step does not fit",
                *("lower {seqs} and accumulate gradients", "lower {length}"),
                "checkpoint activations",
            )
            yield "If memory grew from step to step, look for kept tensors, such as a summed loss."
        elif any(by_phase := [self.say(*sentence) for sentence in BY_PHASE[failure.phase]]):
            yield from by_phase
        else:
            asks = ("lower {tokens}", "lower {seqs}", "lower {length}")
            if engine in (SCRIPT, UNKNOWN):
                yield self.say("The program asks for too much at once", *asks)
            yield self.say("An engine's KV cache may leave too little free", "lower {share}")
            if engine not in (SCRIPT, UNKNOWN):
                yield self.say("A smaller step needs less", *asks)
                yield EARLIER_RELEASE

    def _large(self) -> int:
        """Small amounts of each holder are normal: the next allocation would fail in its place."""
        failure = self.failure
        missing = (failure.requested_bytes or 0) - (failure.free_bytes or 0)
        return max(missing, failure.capacity_bytes // 20 if failure.capacity_bytes else GiB)

    def _holders(self, sleep_mode: bool = False) -> Iterator[str]:
        """Holders that are large enough to be the cause."""
        failure, held, context, large = self.failure, self.held, self.context, self._large()
        if (size := held.neighbour_bytes or 0) >= large:
            yield f"Other processes hold {format_size(size)} of the GPU: stop them, or use another."
        # Sleep mode's allocator refuses expandable segments.
        available = not (context.expandable_segments or context.sleep_mode or sleep_mode)
        if (size := held.fragmentation_bytes or 0) >= large and failure.phase != "capture":
            # The releases that recommend the older setting lack the newer.
            old = "trysettingmax_split_size_mb" in self.text
            cure = "max_split_size_mb:128" if old else "expandable_segments:True"
            yield available * (
                f"PyTorch has {format_size(size)} reserved but unused, in pieces too small: set "
                f"PYTORCH_CUDA_ALLOC_CONF={cure}."
            )
        if (size := held.graph_bytes or 0) >= large and failure.phase != "capture":
            yield self.say(f"CUDA graphs hold {format_size(size)}", "lower {graphs}")
        if (size := held.non_torch_bytes or 0) >= 2 * large:
            yield f"{format_size(size)} is held outside PyTorch, as by NCCL or another library."
