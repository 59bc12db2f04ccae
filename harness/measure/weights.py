"""Holds the weights that an engine loaded against what the model's config implies."""

import json
import re
import statistics
from collections.abc import Sequence
from typing import Any

from harness.matrix.parameters import ENGINE_ARGS
from harness.measure.events import Event, Trace
from harness.models.files import quantization_in
from harness.models.weights import implied_weights
from harness.results.model import RankResult
from harness.units import MiB, format_size

#: Workspaces that kernels make while a model loads.
_SLACK = 128 * MiB
#: Arguments with which an engine may hold more than the model, or split it another way.
_MORE = re.compile(r"lora|specul|draft|eplb|redundant|attn_dp|dp_attention|dense_tp")
#: With these the config does not say what is on the GPU.
_ANYTHING = re.compile(
    r"override|offload|hf_config|config_format|torchao|encoder_only|quantization_"
)


def check_weights(traces: Sequence[Trace], results: Sequence[RankResult]) -> list[str]:
    """A note if they disagree. Nothing is said of a program that starts several kinds of engine."""
    events = [event for trace in traces for event in trace.all("arguments")]
    sizes = [result.metrics.weights_bytes for result in results]
    if not events or not sizes or None in sizes:
        return []
    if any(_setup(event) != _setup(events[0]) for event in events):
        return []
    note = weights_note(*_setup(events[0]), [size for size in sizes if size is not None])
    return [note] if note else []


def _setup(event: Event) -> tuple[dict[str, Any], dict[str, Any]]:
    try:
        config = json.loads(event["model_config"] or "{}")
    except ValueError:
        config = {}
    if event.get("quantized_apart") and not quantization_in(config):
        config["quantization_config"] = {"quant_method": "modelopt"}
    return config, event["defaults"] | event["params"]


def weights_note(config: dict[str, Any], params: dict[str, Any], sizes: list[int]) -> str | None:
    """`sizes` has each rank's weights. Pipeline stages differ, so their mean is what is checked."""
    given = " ".join(name for name in params if name.startswith(ENGINE_ARGS))
    width = 4 if params.get("dtype") in ("float32", "float") else 2
    implied = implied_weights(config, width, params.get(f"{ENGINE_ARGS}quantization"))
    tp, pp = params.get("tp", 1), params.get("pp", 1)
    if implied is None or _ANYTHING.search(given) or len(sizes) % (tp * pp):
        return None

    # Replicas may share out the experts.
    least = implied.least / (tp * pp * (params.get("dp", 1) if implied.has_experts else 1))
    most = implied.most / (tp * pp) + implied.unsplit
    size = statistics.fmean(sizes)
    found = f"weights_bytes is {format_size(round(size))}" + " a rank" * (len(sizes) > 1)
    weights = f"{implied.quantized} weights" if implied.quantized else "weights"
    if size < 0.9 * least - _SLACK:
        return (
            f"{found}, but the config implies at least {format_size(round(least))} for its "
            f"{weights}. The engine may have left part of the model out."
        )
    if size > most + _SLACK and not _MORE.search(given):
        cause = " The engine may have loaded them unquantized." if implied.quantized else ""
        return (
            f"{found}, but the config implies at most {format_size(round(most))} for its "
            f"{weights}.{cause}"
        )
    return None
