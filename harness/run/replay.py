"""Turns a recorded engine into a matrix, so that a script with no flags can be searched."""

import os
import textwrap
from pathlib import Path
from typing import Any

import yaml

from harness.diagnosis.engines import ENGINES
from harness.emulator.box import ENGINE_VARIABLES
from harness.measure.events import Event, read_traces
from harness.results.model import CaseResult

_IMPLIED = {"dp": 1, "tp": 1, "pp": 1, "expert_parallel": False}


def save_matrices(run_dir: Path, result: CaseResult, emulate: str | None) -> list[Path]:
    """`matrix.yaml` for the last engine that the command set up, and a numbered one for others."""
    engines: dict[str, Event] = {}
    for trace in read_traces(run_dir / str(result.folder) / "events"):
        for event in trace.all("arguments"):
            # Data-parallel ranks each resolve the same arguments.
            engines[repr((event["params"], event["variables"]))] = event
    files = []
    for number, event in enumerate(reversed(engines.values())):
        name = f"matrix-{len(engines) - number}" if number else "matrix"
        params = {k: v for k, v in event["params"].items() if v not in (None, _IMPLIED.get(k))}
        if event["model_config"] and not os.path.isdir(params["model"]):
            (run_dir / f"{name}-model").mkdir(exist_ok=True)
            (run_dir / f"{name}-model" / "config.json").write_text(event["model_config"], "utf-8")
            params["model"] = f"./{name}-model"
        workload: dict[str, Any] = {"kind": event.get("kind", "vllm"), "python": event["python"]}
        emulators = _set_by_emulator(event["variables"]) if result.emulated else []
        env = {k: v for k, v in event["variables"].items() if k not in emulators}
        if result.environment and result.environment.allocator:
            env["PYTORCH_CUDA_ALLOC_CONF"] = result.environment.allocator
        if env:
            workload["env"] = env
        matrix = {
            "name": "recorded",
            **({"emulate": emulate} if emulate else {}),
            "workload": workload,
            "params": params | ({} if number else _requests(result, params.get("dp", 1))),
        }
        text = yaml.safe_dump(matrix, sort_keys=False, default_flow_style=None, allow_unicode=True)
        files.append(run_dir / f"{name}.yaml")
        files[-1].write_text(_header(event, result, emulators) + text, encoding="utf-8")
    return files


def _set_by_emulator(variables: dict[str, str]) -> list[str]:
    return [
        name
        for name, value in ENGINE_VARIABLES.items()
        if variables.get(name) == value and name not in os.environ
    ]


def _header(event: Event, result: CaseResult, emulators: list[str]) -> str:
    title = ENGINES[event.get("kind", "vllm")].title
    lines = [f"The arguments that the program gave {title}. This matrix runs with dummy weights."]
    if context := event["params"].get("engine_args.usage_context"):
        entry_point = "`vllm serve`" if context == "OPENAI_API_SERVER" else "its entry point"
        lines.append(f"usage_context selects the defaults of {entry_point}, not those of LLM().")
    if defaults := event["defaults"]:
        card = result.environment.gpu if result.environment else "that card"
        lines.append(f"{title} chooses the rest anew on each card. On {card} it chose:")
        for name, value in defaults.items():
            shown = ",".join(map(str, value)) if isinstance(value, list) else value
            lines.append(f"  {name}: {shown}")
    for name in emulators:
        lines += textwrap.wrap(
            f"{name}={ENGINE_VARIABLES[name]} is left out, since the emulator sets it. "
            "Add it under env if the program sets it too.",
            width=98,
        )
    return "".join(f"# {line}\n" for line in lines)


def _requests(result: CaseResult, dp: int) -> dict[str, int]:
    """As many requests as were seen, up to a full batch, each as long as the longest."""
    figures = max(
        (rank.engine_figures for rank in result.ranks),
        key=lambda figures: figures.get("longest_prompt") or 0,
        default={},
    )
    seen = {
        "num_prompts": min(figures.get("scheduled_requests") or 0, 256) * dp or None,
        "prompt_len": figures.get("longest_prompt") or None,
        "prompt_logprobs": figures.get("prompt_logprobs"),
    }
    return {name: value for name, value in seen.items() if value is not None}
