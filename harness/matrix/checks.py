"""Mistakes that show only once a case's parameters are put together."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from harness.emulator import BoxSpec, parse_box
from harness.errors import BadInput
from harness.matrix import placeholders, servers
from harness.matrix.boxes import BOX
from harness.matrix.kinds import workload_kinds
from harness.matrix.location import Location, suggest
from harness.matrix.parameters import (
    BUILT_IN,
    DEFAULTED,
    ENGINE_ARGS,
    PARAMETERS,
    rank_count,
    value_of,
)
from harness.models import Shape, local_model, read_shape, resolve_model

if TYPE_CHECKING:
    from harness.matrix.case import Case


def check_case(case: Case) -> None:
    """Everything that can be known without the network or the box."""
    _check_placeholders(case)
    box_of(case)
    _check_port(case)
    _check_ready(case)
    if case.workload.kind != "command":
        _check_engine(case)
        _check_requests(case)
        _check_engine_server(case)
        if misfit := workload_kinds()[case.workload.kind].misfit(case):
            raise _error(case, *misfit)
        check_model(case, download=False)
    elif case.gpus > 1 and not case.plan.launch_chosen:
        raise case.plan.at.error(
            f"case {case.id} takes {case.gpus} GPUs, so say how it starts: add `launch: per_rank` "
            "(a process per GPU, as under torchrun) or `launch: once` (one that sees them all)"
        )


def box_of(case: Case) -> BoxSpec | None:
    """The case's own box. A profile's path starts at the matrix's folder."""
    if (box := case.box) and box not in case.plan.boxes:
        try:
            case.plan.boxes[box] = parse_box(box, case.base)
        except BadInput as error:
            raise case.settings[BOX].at.error(f"{BOX}: {error}") from None
    return case.plan.boxes[box] if box else None


def check_gpus(case: Case, available: int) -> None:
    """`available` is for a case that has no box of its own."""
    own = box_of(case)
    available, box = (own.count, f"its box, {case.box},") if own else (available, "the box")
    if case.gpus > available:
        factors = [name for name in ("dp", "tp", "pp") if value_of(case.settings, name, 1) > 1]
        name = "gpus" if value_of(case.settings, "gpus") else next(iter(factors), "gpus")
        raise _error(
            case,
            name,
            f"it needs {case.gpus} GPUs and {box} has {available}. "
            "Exclude the case, leave it out with -k, or use a larger box.",
        )


def check_model(case: Case, download: bool) -> None:
    shape = _shape(case, download)
    # Overrides change the shape in ways that only the engine knows.
    overrides = ("hf_overrides", "json_model_override_args")
    if shape is None or any(name.startswith(overrides, len(ENGINE_ARGS)) for name in case.params):
        return
    model, tp = value_of(case.settings, "model"), value_of(case.settings, "tp", 1)
    if shape.heads and shape.kv_heads and not _splits(shape.heads, shape.kv_heads, tp):
        fitting = [n for n in range(1, 65) if _splits(shape.heads, shape.kv_heads, n)]
        problem = (
            f"does not divide the {shape.heads} attention heads"
            if shape.heads % tp
            else f"neither divides nor is a multiple of the {shape.kv_heads} KV heads"
        )
        choices = ", ".join(map(str, fitting))
        raise _error(case, "tp", f"tp={tp} {problem} of {model}. Use one of {choices}.")
    layers = min(filter(None, [shape.layers, value_of(case.settings, "layers")]), default=None)
    if layers and value_of(case.settings, "pp", 1) > layers:
        raise _error(case, "pp", f"{model} has {layers} layers, so pp can be no larger.")
    if value_of(case.settings, "expert_parallel") and not shape.has_experts:
        raise _error(
            case,
            "expert_parallel",
            f"expert_parallel needs a mixture-of-experts model, and {model} is dense. "
            "Turn it off, or exclude the combination.",
        )


def _splits(heads: int, kv_heads: int, tp: int) -> bool:
    # Past the number of KV heads, each is copied to several ranks.
    return heads % tp == 0 and (kv_heads % tp == 0 or tp % kv_heads == 0)


def _shape(case: Case, download: bool) -> Shape | None:
    model, shapes = case.settings["model"], case.plan.shapes
    if model.value not in shapes or (download and shapes[model.value] is None):
        try:
            folder = (resolve_model if download else local_model)(model.value, case.base)
            shapes[model.value] = read_shape(folder) if folder else None
        except BadInput as error:
            raise model.at.error(str(error)) from None
    return shapes[model.value]


def _check_engine(case: Case) -> None:
    if not value_of(case.settings, "model"):
        raise _error(case, "model", "it has no model. Add one, such as `params: {model: tiny}`.")
    if case.gpus < (ranks := rank_count(case.settings)):
        raise _error(case, "gpus", f"its {ranks} ranks need a GPU each. Remove gpus, or raise it.")
    for name, setting in case.settings.items():
        twin = name.removeprefix(ENGINE_ARGS)
        if twin == name or twin not in PARAMETERS or setting.value is None:
            continue
        if value_of(case.settings, twin) is not None:
            raise _error(case, name, f"it sets both {twin} and {name}. Keep {twin}.")


def _check_requests(case: Case) -> None:
    params = case.params
    if params.get("sleep") and params.get(f"{ENGINE_ARGS}enable_sleep_mode") is False:
        raise _error(
            case, "sleep", f"sleep needs sleep mode. Remove {ENGINE_ARGS}enable_sleep_mode."
        )
    longest, output = params.get("max_model_len"), params.get("output_len")
    if longest and output and params.get("prompt_len", 1) + output > longest:
        raise _error(
            case,
            "output_len",
            f"a prompt and {output} more tokens do not fit in max_model_len={longest}. "
            "Raise that, or lower prompt_len or output_len.",
        )


def _check_engine_server(case: Case) -> None:
    if case.workload.mode != "server":
        return
    if case.params.get("restarts"):
        raise _error(
            case,
            "restarts",
            "a server cannot restart its engine in the same process. Remove `mode: server`.",
        )
    for name in (ENGINE_ARGS + name for name in servers.ADDRESS_ARGUMENTS):
        if name in case.params:
            raise _error(
                case,
                name,
                f"the harness sets how the server is reached. Remove {name}, or start the "
                "server as a `kind: command` with `ready`.",
            )
    if not case.workload.load:
        return
    if case.params.get("instances", 1) > 1:
        raise _error(case, "instances", "`load` has one {port}, so it reaches one instance only.")
    for name in servers.TRAFFIC:
        if case.params.get(name) and name not in case.placeholders:
            raise _error(
                case,
                name,
                f"`load` replaces the requests that {name} shapes. Pass it on as {{{name}}}, "
                "or remove one of them.",
            )


def _check_port(case: Case) -> None:
    if "port" not in case.placeholders:
        return
    workload, own = case.workload, "port" in case.params
    if own and workload.mode == "server" and workload.kind != "command":
        raise _error(case, "port", "the harness picks the server's port. Remove the parameter.")
    early = (workload.cwd, workload.python or "", *workload.requires)
    if not own and any("port" in placeholders.names(template) for template in early):
        raise _error(case, "port", "{port} is picked too late for cwd, python or requires.")


def _check_ready(case: Case) -> None:
    if not (ready := case.workload.ready):
        return
    unknown = dict.fromkeys((*BUILT_IN, *DEFAULTED), 1)
    try:
        servers.check_url(placeholders.fill(ready, unknown | case.params))
    except ValueError as error:
        raise case.plan.at.error(f"ready is {ready!r}: {error}") from None


def _check_placeholders(case: Case) -> None:
    for name, at in case.plan.uses.items():
        if name not in (*BUILT_IN, *DEFAULTED) and value_of(case.settings, name) is None:
            raise _error(
                case,
                name,
                f'it has no value for {{{name}}}, which {at} uses. Give it one, or [] or "".',
            )


def check_placeholder_names(uses: dict[str, Location], names: Iterable[str]) -> None:
    known = dict.fromkeys([*names, *BUILT_IN, *DEFAULTED])
    for name, at in uses.items():
        if name not in known:
            raise at.error(
                f"unknown placeholder {{{name}}}. {suggest(name, known)} "
                "Set it under params or matrix, or write {{ and }} for plain braces."
            )


def _error(case: Case, name: str, message: str) -> BadInput:
    setting = case.settings.get(name)
    at = setting.at if setting else case.at or case.plan.at
    return at.error(f"case {case.id}: {message}")
