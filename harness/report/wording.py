"""Phrases that every report shares."""

import textwrap
from typing import Any

from harness.matrix.labels import bytes_label, label, sizes_label
from harness.results.failure import Failure
from harness.results.model import CaseResult, Probe, RankResult, Run
from harness.units import format_size

UNCHECKED = "No real figure has checked this card's profile, so non-torch memory is an estimate."
HOLDERS = {
    "weights_bytes": "weights",
    "kv_cache_bytes": "KV cache",
    "graph_bytes": "graphs",
    "gradient_bytes": "gradients",
    "optimizer_bytes": "optimizer state",
    "activation_bytes": "activations",
    "tensor_bytes": "other tensors",
    "fragmentation_bytes": "reserved but unallocated",
    "non_torch_bytes": "non-torch",
    "neighbour_bytes": "neighbours",
}


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def launches(count: int) -> str:
    return f"{count} launch{'' if count == 1 else 'es'}"


def value(name: str, given: Any) -> str:
    """A parameter's value, exact where it is a number, so that it can be pasted."""
    if given is None:
        return "default"
    if name == "cuda_graph_sizes":
        return sizes_label(given)
    if isinstance(given, int) and (name == "cotenant" or name.endswith("_bytes")):
        return bytes_label(given)
    return given if isinstance(given, str) else label(given)


def setting(name: str, given: Any) -> str:
    return f"{name}={value(name, given)}"


def outcome(result: CaseResult | Probe) -> str:
    """The status, with the cause of a failure."""
    if result.failure is None:
        return result.status
    if result.status == "oom":
        return failure_headline(result.failure)
    whose = ", likely the emulator's own" if result.failure.emulator_limit else ""
    message = textwrap.shorten(result.failure.message, 120, placeholder=" ...")
    return f"{result.status}{whose} ({message})"


def hardware(run: Run) -> str:
    """Such as `emulated 4xL4`."""
    if any(case.emulated != run.emulated for case in run.cases):
        return f"emulated and real {run.box}"
    return f"{'emulated' if run.emulated else 'real'} {run.box}"


def tally(cases: list[CaseResult], leaking: int = 0) -> str:
    """A run's closing line."""
    statuses = [case.status for case in cases]
    parts = [f"{statuses.count(status)} {status}" for status in dict.fromkeys(sorted(statuses))]
    findings = sum(len(case.findings) for case in cases)
    if findings:
        verdict = plural(findings, "finding")
    elif "skipped" in statuses:
        verdict = "Incomplete"
    elif any(case.inconclusive for case in cases):
        verdict = "Inconclusive"
    elif leaking:
        verdict = "It leaks" if len(cases) == 1 else f"{leaking} leak{'s' * (leaking == 1)}"
    else:
        verdict = "All as expected"
    return f"{plural(len(cases), 'case')}: {', '.join(parts)}. {verdict}."


def engine_lines(rank: RankResult) -> list[str]:
    """What the engine said about itself, beside what was measured."""
    figures, lines = rank.engine_figures, []
    graphs = {
        "{} measured": rank.metrics.graph_bytes,
        "vLLM reports {}": figures.get("vllm_graph_bytes"),
        "SGLang reports {}": figures.get("sglang_graph_bytes"),
        "and had estimated {}": figures.get("vllm_graph_estimate_bytes"),
    }
    if figures.keys() & {"vllm_graph_bytes", "sglang_graph_bytes"}:
        known = (text.format(format_size(size)) for text, size in graphs.items() if size)
        lines.append(f"Graphs: {', '.join(known) or 'none'}.")
    if rank.metrics.kv_tokens is not None:
        scheduled = figures.get("scheduled_tokens") or 0
        lines.append(f"KV cache: {rank.metrics.kv_tokens:,} tokens. Scheduled: {scheduled:,}.")
    return lines


def failure_headline(failure: Failure) -> str:
    """Such as `device_oom on rank 2 during capture of size 496 (full)`."""
    words = [str(failure.kind)]
    if failure.rank is not None:
        words.append(f"on rank {failure.rank}")
    if failure.engine:
        words.append(f"of engine {failure.engine + 1}")
    if failure.phase != "unknown":
        words.append(f"during {failure.phase}")
    if failure.graph_size is not None:
        words.append(f"at graph size {failure.graph_size}")
        words += [f"({failure.graph_mode})"] if failure.graph_mode else []
    if failure.test:
        words.append(f"in {failure.test}")
    return " ".join(words)


def failure_amounts(failure: Failure) -> str | None:
    budget = failure.kind == "kv_cache_too_small"
    amounts = {
        "one request needs {}" if budget else "asked for {}": failure.requested_bytes,
        "the budget leaves {} for the cache" if budget else "{} free": failure.free_bytes,
        "on a card of {}": failure.capacity_bytes,
    }
    known = [text.format(format_size(size)) for text, size in amounts.items() if size is not None]
    return ", ".join(known) or None


def failure_holders(failure: Failure) -> str | None:
    sizes = failure.holders.model_dump() if failure.holders else {}
    held = sorted(((size, name) for name, size in sizes.items() if size), reverse=True)
    return ", ".join(f"{HOLDERS[name]} {format_size(size)}" for size, name in held) or None
