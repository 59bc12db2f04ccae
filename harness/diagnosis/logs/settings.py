"""Which engine wrote a log, and the settings and figures that it printed before it failed."""

import re
from bisect import bisect_left

from harness.diagnosis.context import Context
from harness.diagnosis.engines import ENGINES, MATRIX, SCRIPT, TRAINING, UNKNOWN, Engine
from harness.diagnosis.logs import progress
from harness.diagnosis.logs.transcript import Statement, Transcript, squash
from harness.results.failure import Failure

#: The excerpts of a long log keep the lines with these phrases.
PHRASES = ("Estimated CUDA graph memory", "Memory profiling results", "server_args=")

# These patterns see text in lower case and without white space.
_IS = r"['\"]?[=:]?['\"]?"
_SHARE = re.compile(
    r"(?<!equivalentto--)(?<!increase--)"  # vLLM suggests other shares, which are not the run's.
    rf"(?:gpu.?memory.?utilization|mem.fraction.static|free_gpu_memory_fraction)\(?{_IS}"
    r"(0?\.\d{1,4}|1\.0)"
)
_SEQS = re.compile(rf"(?:max.num.seqs|max.running.requests)\(?{_IS}(\d{{1,9}})")
#: Each has a group that matches only if the setting is on.
_SWITCHES = {
    # Engines recommend these two, in quotes, when they are off.
    "eager": rf"(?<!set['`])(?:enforce_eager|disable_cuda_graph){_IS}(?:(true)|false)"
    r"|(?<!['`])(?<!by)(--enforce-eager|--disable-cuda-graph)(?!-[a-z])",
    "eager_prefill": r"'prefill':\{'backend':'(?:(disabled)|\w)",
    "eager_decode": r"'decode':\{'backend':'(?:(disabled)|\w)",
    "unchunked": rf"chunked.prefill.size{_IS}(?:(-1)|\d)",
    "capped_cache": rf"max_total_tokens{_IS}(?:\d+islargerthan|none|(\d))",
    "fixed_cache": rf"(?<!`--)kv.cache.memory.bytes{_IS}(?:(\d)|none)"
    r"|(specifiedbykv_cache_memory_bytes)",
    "quantized": r"(?:(?<!_)quant(?:ization)?['\"]?[=:]['\"]?|--quantization)(?:none|null|(\w))",
    "fp8_cache": rf"kv.cache.dtype{_IS}(?:(fp8)|auto)",
    "sleep_mode": rf"enable_(?:sleep_mode|memory_saver){_IS}(?:(true)|false)",
    # PyTorch's own message recommends the setting whether or not it is on.
    "expandable_segments": r"(expandable_segments:(?:true(?!toavoid)|memorymappingfailed))",
}
_ESTIMATE_UNUSED = re.compile(r"(graphmemoryprofiling(?:willbeenabled|isdisabled))")
#: How much around an error counts as its traceback, in lines and in characters.
_LINES, _CHARACTERS = 40, 20_000


def context_of(transcripts: list[Transcript], failure: Failure) -> Context:
    """Of several runs in one log, the settings are those printed last before the failure."""
    for own in transcripts:
        row = bisect_left(own.lines, failure.line or 0, key=lambda line: line.number)
        if row < len(own.lines) and own.lines[row].number == failure.line:
            break
    else:
        return Context(UNKNOWN)
    statement = own.statement(own.starts[row], own.starts[row] + 1)
    traceback = _traceback(own, statement)
    history = progress.PhaseLog(transcripts, own, own.lines[statement.last].order)

    context = Context(_engine(squash(own.lines[row].prefix) + traceback, transcripts), traceback)
    for name, pattern in _SWITCHES.items():
        match = history.latest(re.compile(pattern))
        setattr(context, name, bool(match and match.lastindex))
    context.eager |= context.eager_prefill and context.eager_decode
    if share := history.latest(_SHARE):
        context.share = float(share[1])
    if seqs := history.latest(_SEQS):
        context.max_seqs = int(seqs[1])
    if not history.latest(_ESTIMATE_UNUSED):
        context.graph_estimate_bytes = history.figure("graph_estimate") or 0
    context.non_torch_bytes = history.figure("non_torch") or 0
    context.activation_bytes = history.figure("activation") or 0
    context.cache_room_bytes = history.figure("cache_room")
    context.free_at_start = history.figure("free_at_start") or 0
    return context


def _traceback(own: Transcript, statement: Statement) -> str:
    before = own.between(progress.stack(own, statement).start, statement.first)
    if "traceback(most" not in before:
        before = own.between(statement.first - _LINES, statement.first)
    # Some engines log the error first, and its traceback after it.
    after = own.between(statement.first, statement.last + _LINES)
    return before[-_CHARACTERS:] + after[:_CHARACTERS]


def _engine(traceback: str, transcripts: list[Transcript]) -> Engine:
    """The traceback counts first, since a trainer may share its log with an engine."""
    whole = "".join(squash(each.lines[0].prefix) + each.text for each in transcripts)
    for text in (traceback, whole):
        for engine in (MATRIX, *ENGINES.values(), TRAINING):
            if re.search(engine.marks, text):
                return engine
    return SCRIPT if re.search(r"line\d+,in<module>", traceback) else UNKNOWN
