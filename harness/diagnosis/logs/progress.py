"""What an engine was doing at a place in its log: from the traceback, else from its progress."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass

from harness.diagnosis.logs.transcript import Statement, Transcript, squash
from harness.results.failure import Phase

#: Functions of vLLM, SGLang, TensorRT-LLM and the reference engine. Phases nest (profiling runs
#: the sampler's warm-up, and warm-up captures graphs), so the first phase with a frame wins.
_FRAMES: dict[Phase, str] = {
    "wake": "wake_up resume_memory_occupation",
    "sleep": "release_memory_occupation",
    "profile": "determine_available_memory determine_num_available_blocks profile_run _profile "
    "profile_num_available_blocks profile_cudagraph_memory configure_kv_cache_capacity",
    "capture": "capture_model _capture_cudagraphs capture capture_begin capture_end instantiate "
    "init_cuda_graphs init_device_graphs capture_one_batch_size make_graphed_callables "
    "_capture_generation_cuda_graphs cudagraphify capture_one_shape",
    "warmup": "_dummy_sampler_run _dummy_pooler_run compile_or_warm_up_model _warm_up_model "
    "warm_up_sampler kernel_warmup warmup init_attention_backend init_attention_backends",
    "load": "load_model load_weights create_weights _initialize_model initialize_model _load "
    "process_weights_after_loading from_pretrained init_device init_torch_distributed",
    "kv_cache": "_allocate_kv_cache _allocate_kv_cache_tensors allocate_gpu_cache "
    "allocate_cpu_cache initialize_kv_cache initialize_kv_cache_tensors init_cache_engine "
    "_init_cache_engine initialize_cache init_memory_pool _create_buffers _allocate_cache "
    "alloc_memory_pool allocate_pools _create_kv_cache_manager",
    "serve": "run_engine_loop engine_step step_async run_busy_loop _process_engine_step "
    "_run_engine execute_model sample_tokens event_loop_normal event_loop_overlap run_batch "
    "forward_batch_generation _get_prompt_logprobs_dict _serve _executor_loop "
    "_executor_loop_overlap",
}
#: The phase that a line opens.
_LINES: dict[Phase, str] = {
    "load": "Starting to load model|Loading safetensors checkpoint|Load weight begin|"
    "Initializing a V1 LLM engine|Initializing an LLM engine|Initializing a V0 LLM engine",
    "profile": "Model loading took|Loading model weights took|GiB of torch.",
    "kv_cache": "Available KV cache memory:|GPU KV cache size:|# GPU blocks:|# cuda blocks:|"
    "Load weight end|Activation peak:",
    "capture": "Capturing CUDA graph|Capturing cudagraphs for|Capturing the model for CUDA graphs|"
    "Capturing batches|Capturing prefill shape|Capturing num tokens|Capturing a cudagraph|"
    "CUDA graph begin.|Creating CUDA graph instances|Run generation only CUDA graph warmup",
    "warmup": "Memory pool end.|Graph capturing finished|CUDA graph end.",
    "serve": "init engine (profile, create kv cache|Application startup complete|"
    "Avg prompt throughput|Processed prompts:|The server is fired up|Prefill batch.|Decode batch.|"
    "Prefill batch,|Decode batch,|available_gpu_mem=",
}
#: The engine's own figures, in GiB whichever unit it prints.
_FIGURES = {
    "weights": r"(?:modelloadingtook|loadingmodelweightstook)([\d.]+)g|weights:([\d.]+)gibof"
    r"|loadweightend\..{0,200}?memusage=([\d.]+)g",
    "kv_cache": r"(?:availablekvcachememory:|reservedforkvcacheis)([\d.]+)g|kvcache:([\d.]+)gib,"
    r"|ksize:([\d.]+)gb,vsize:([\d.]+)g|kvsize:([\d.]+)g",
    "graph": r"graphcapturingfinishedin\d+secs,took([\d.]+)g"
    r"|capture(?!targetprefill)\w{0,20}cudagraphend\..{0,600}?memusage=([\d.]+)g",
    "prefill_graph": r"capturetargetprefillcudagraphend\..{0,200}?memusage=([\d.]+)g",
    "free_at_start": r"loadweightbegin\.availmem=([\d.]+)g",
    "graph_estimate": r"estimatedcudagraphmemory:([\d.]+)g",
    "non_torch": r"non_torch_memory(?:=|takes)([\d.]+)g|non-torchforwardincreasememory:([\d.]+)g",
    "activation": r"(?:activationpeakmemorytakes|torchpeakmemoryincrease:|activationpeak:)"
    r"([\d.]+)g",
    "cache_room": r"(?:availablekvcachememory:|reservedforkvcacheis|kv_cache_size=)(-?[\d.]+)g",
}
_GRAPH_SIZE = re.compile(
    r"capturing(?:batches\(bs=|(?:prefillshape|numtokens)\(num_tokens="
    r"|acudagraph(?:forshape|on.{0,40}?num_tokens=))(\d+)"
)
_GRAPH_MODE = re.compile(
    r"capturing(?:cudagraphs|acudagraphon)\([\w,-]{0,30}?(piecewise|full)"
    r"|capture(?:target(?!verify))?(target|draft)?(prefill|decode|verify|extend|piecewise)?"
    r"cudagraphbegin|capturing(prefill)shape"
)
_GRAPHS_BEGIN = re.compile("cudagraphbegin")
_CHAINED = ("traceback(most", "duringhandlingof", "theaboveexception", 'file"')
_DEEPEST = 400

_OPENS = {squash(text): phase for phase, texts in _LINES.items() for text in texts.split("|")}
#: A line that opens a phase.
OPENING = re.compile("|".join(map(re.escape, _OPENS)))
PHRASES = (*_OPENS, "reserved for KV cache is", "KV Cache is allocated")


def stack(transcript: Transcript, statement: Statement) -> range:
    """The rows of the traceback that ends in the statement."""
    earlier = transcript.exceptions[: bisect_left(transcript.exceptions, statement.first)]
    first = max(earlier[-1] + 1 if earlier else 0, statement.first - _DEEPEST)
    header = transcript.text.rfind(
        "traceback(most", transcript.starts[first], transcript.starts[statement.first]
    )
    return range(first if header < 0 else transcript.row(header), statement.first)


def frame_phase(transcript: Transcript, statement: Statement) -> Phase:
    """The phase that the functions in the statement's traceback belong to."""
    stop = statement.last + 1
    # A handler that raises anew shows the outer frames, and vLLM logs some errors before theirs.
    while stop - statement.last < _DEEPEST and transcript.between(stop, stop + 4).startswith(
        _CHAINED
    ):
        later = transcript.exceptions[bisect_right(transcript.exceptions, stop) :]
        stop = later[0] + 1 if later else stop + _DEEPEST
    start = transcript.starts[stack(transcript, statement).start]
    end = transcript.starts[min(stop, len(transcript.lines))]
    said = transcript.between(statement.first, stop + 2)
    if re.search(r"capture\w{0,12}graphfailed", transcript.between(statement.first, stop)):
        return "capture"
    if component := re.search(r"couldnotbecreated:(model|\w{0,7}kvcache)", said):  # TensorRT-LLM
        return "load" if component[1] == "model" else "kv_cache"
    for phase, names in _FRAMES.items():
        # The longest name first, since the match must reach the end of its row.
        choice = "|".join(sorted(names.split(), key=len, reverse=True))
        pattern = re.compile(rf"(?:line\d+,|\.py:\d+:?)in(?:{choice})|withtorch\.cuda\.graph\(")
        for match in pattern.finditer(transcript.text, start, end):
            if phase == "capture" if match[0].endswith("(") else transcript.is_break(match.end()):
                return phase
    return "unknown"


@dataclass(frozen=True)
class PhaseLog:
    """What was logged before a line. Often one rank speaks for all, so the others count too."""

    transcripts: list[Transcript]
    own: Transcript
    order: int

    def phase(self) -> Phase:
        match = self.latest(OPENING, prefer_own=False)
        return _OPENS[match[0]] if match else "unknown"

    def figure(self, name: str) -> int | None:
        match = self.latest(re.compile(_FIGURES[name].replace(r"[\d.]+", r"\d{1,12}(?:\.\d+)?")))
        return round(sum(float(g) for g in match.groups() if g) * 2**30) if match else None

    def graph(self) -> tuple[int | None, str | None]:
        size, mode = self.latest(_GRAPH_SIZE), self.latest(_GRAPH_MODE)
        # The last size may belong to the kind of graph before.
        current = self.order_of(_GRAPH_SIZE) >= self.order_of(_GRAPHS_BEGIN)
        name = "_".join(filter(None, mode.groups())) if mode else None
        return int(size[1]) if size and current else None, name or None

    def latest(self, pattern: re.Pattern[str], prefer_own: bool = True) -> re.Match[str] | None:
        """The last match up to the line, in the process's own text if that has one."""
        found = self._last_matches(pattern)
        best = max(found, key=lambda f: (prefer_own and f[0] is self.own, f[1]), default=None)
        return best[2] if best else None

    def order_of(self, pattern: re.Pattern[str]) -> int:
        """The order of the last line that matches, in any process, or 0."""
        return max((order for _, order, _ in self._last_matches(pattern)), default=0)

    def _last_matches(
        self, pattern: re.Pattern[str]
    ) -> Iterator[tuple[Transcript, int, re.Match[str]]]:
        for transcript in self.transcripts:
            rows = bisect_right(transcript.lines, self.order, key=lambda line: line.order)
            if matches := list(pattern.finditer(transcript.text, 0, transcript.starts[rows])):
                yield transcript, transcript.line(matches[-1].start()).order, matches[-1]
