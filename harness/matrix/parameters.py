"""The parameters that the harness understands, and how each workload kind reads them."""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from harness.matrix import labels, values
from harness.matrix.boxes import BOX, read_box, read_commands_box
from harness.matrix.kinds import kinds_where, workload_kinds
from harness.matrix.location import Location, locate, suggest
from harness.matrix.sizes import graph_sizes

ENGINE_ARGS = "engine_args."
NAME = r"[^\W\d][\w.-]*"
#: Placeholders that the harness fills.
BUILT_IN = ("python", "checkout", "commit")
#: Placeholders that it fills unless the case has a parameter of that name.
DEFAULTED = ("gpus", "port")

_DTYPES = {
    "bf16": "bfloat16",
    "fp16": "float16",
    "half": "float16",
    "fp32": "float32",
    "float": "float32",
}
_PARALLEL_SIZES = {
    "data_parallel_size": "dp",
    "tensor_parallel_size": "tp",
    "pipeline_parallel_size": "pp",
    "dp_size": "dp",
    "tp_size": "tp",
    "pp_size": "pp",
}
#: The engines' names for our parameters.
_SYNONYMS = _PARALLEL_SIZES | {
    "enable_expert_parallel": "expert_parallel",
    "cudagraph_capture_sizes": "cuda_graph_sizes",
    "enforce_eager": "cuda_graph_sizes: eager",
    "disable_cuda_graph": "cuda_graph_sizes: eager",
    "mem_fraction_static": "gpu_memory_utilization",
    "context_length": "max_model_len",
    "max_running_requests": "max_num_seqs",
    "chunked_prefill_size": "max_num_batched_tokens",
}


def _dtype(value: object) -> str:
    name = values.choice(value, ("auto", "bfloat16", "float16", "float32", *_DTYPES))
    return _DTYPES.get(name, name)


@dataclass(frozen=True)
class Parameter:
    read: Callable[[Any], Any]
    description: str
    label: Callable[[Any], str] = labels.label
    #: What a rule or -k sees in a case that does not set it.
    default: Any = None


#: In the order that ids show them.
PARAMETERS = {
    "model": Parameter(values.text, "A shipped name, a folder with config.json, or a hub id."),
    "dp": Parameter(values.whole, "Data-parallel size.", default=1),
    "tp": Parameter(values.whole, "Tensor-parallel size.", default=1),
    "pp": Parameter(values.whole, "Pipeline-parallel size.", default=1),
    "gpus": Parameter(values.whole, "GPUs for the case; by default dp * tp * pp."),
    "expert_parallel": Parameter(values.flag, "Spread experts over the ranks.", default=False),
    "dtype": Parameter(_dtype, "auto, bfloat16, float16 or float32.", default="auto"),
    "cuda_graph_sizes": Parameter(
        graph_sizes, 'eager, a list, or text like "1,2,4,8,16,...,512".', labels.sizes_label
    ),
    "max_cuda_graph_size": Parameter(values.count, "Drops the larger capture sizes."),
    "gpu_memory_utilization": Parameter(values.fraction, "Such as 0.9 or 90%."),
    "max_num_seqs": Parameter(values.whole, "The most sequences in one step."),
    "max_model_len": Parameter(values.whole, "The most tokens in one sequence."),
    "max_num_batched_tokens": Parameter(values.whole, "The most tokens in one step."),
    "instances": Parameter(values.whole, "Engines that share the same GPUs.", default=1),
    "num_prompts": Parameter(values.count, "Requests to serve."),
    "prompt_len": Parameter(values.whole, "Tokens in each prompt."),
    "prompt_logprobs": Parameter(values.count, "Log-probabilities for each prompt token."),
    "output_len": Parameter(values.whole, "Tokens to generate for each prompt."),
    "top_p": Parameter(values.fraction, "Samples among the likeliest tokens, up to this share."),
    "temperature": Parameter(values.non_negative, "For sampling; 0 takes the likeliest token."),
    "images": Parameter(values.count, "Images in each prompt, for a multimodal model."),
    "image_size": Parameter(values.whole, "The side of each image, in pixels."),
    "concurrency": Parameter(values.whole, "The most requests in flight at once."),
    "rounds": Parameter(values.whole, "Sends the requests this many times."),
    "sleep": Parameter(
        values.sleep_level, "Ends each round with sleep at level 1 or 2, and waking."
    ),
    "restarts": Parameter(values.count, "Shuts the engine down and starts it again, this often."),
    "layers": Parameter(values.whole, "Cuts the model to this many layers."),
    BOX: Parameter(read_box, "The emulated GPUs that the case runs on, such as 1xH100."),
    "cotenant": Parameter(
        values.size, "Memory that a neighbour holds on each GPU.", labels.bytes_label, 0
    ),
}
# A matrix may already use these names for parameters of its own, and its ids must not change.
_UNORDERED = (
    "output_len",
    "top_p",
    "temperature",
    "concurrency",
    "rounds",
    "sleep",
    "restarts",
    "layers",
    "images",
    "image_size",
    BOX,
)
_ORDER = {name: index for index, name in enumerate(PARAMETERS) if name not in _UNORDERED}
_FREE = Parameter(values.free, "A parameter of the user's own.")
_COMMANDS_BOX = Parameter(read_commands_box, "A box, or else a parameter of the user's own.")
_ARGUMENT = Parameter(values.argument, "An argument of the engine's.")
_SIZE_ARGUMENT = Parameter(
    values.size, "A size argument of the engine's.", label=labels.bytes_label
)


def id_order(name: str) -> tuple[int, str]:
    return _ORDER.get(name, len(PARAMETERS)), name


@dataclass(frozen=True)
class Setting:
    """One parameter's value, read once however many cases share it."""

    #: None leaves the parameter unset.
    value: Any
    label: str
    at: Location


@dataclass(frozen=True)
class Vocabulary:
    """The parameters that one workload takes."""

    kind: str
    placeholders: frozenset[str]
    #: Whether it has a `load` command, which `rounds` repeats.
    has_load: bool = False

    def entries(self, table: Mapping[Any, Any], at: Location) -> list[tuple[str, Any, Location]]:
        """Each checked name, its unread value and its place, with `engine_args` flattened."""
        found: dict[str, tuple[str, Any, Location]] = {}
        for name, value, key_at in self._flatten(table, at):
            self._check_name(name, key_at)
            if name in found:
                raise key_at.error(f"duplicate key {name!r}, also at {found[name][2]}; keep one")
            found[name] = (name, value, key_at)
        return list(found.values())

    def settings(self, table: Mapping[Any, Any], at: Location) -> dict[str, Setting]:
        return {name: self.read(name, value, at) for name, value, at in self.entries(table, at)}

    def read(self, name: str, value: object, at: Location) -> Setting:
        at = locate(value, at)
        if value is None:
            return Setting(None, labels.UNSET, at)
        parameter = self.parameter(name)
        try:
            value = parameter.read(value)
        except ValueError as error:
            raise at.error(f"{name}: {error}") from None
        return Setting(value, parameter.label(value), at)

    def parameter(self, name: str) -> Parameter:
        if self.understands(name):
            if name == BOX and self.kind == "command":
                return _COMMANDS_BOX
            if name in PARAMETERS:
                return PARAMETERS[name]
            return _SIZE_ARGUMENT if name.endswith("_bytes") else _ARGUMENT
        return _FREE

    def understands(self, name: str) -> bool:
        """Whether the harness reads it. To a command, any other name is the user's own."""
        if name == "rounds" and self.has_load:
            return True
        if name == BOX:  # A workload that is handed {box} has its own use for the name.
            return BOX not in self.placeholders
        kind = workload_kinds()[self.kind]
        return name in kind.parameters or bool(kind.package and name.startswith(ENGINE_ARGS))

    def known(self) -> list[str]:
        """The names to offer for a misspelt one."""
        own = sorted(self.placeholders.difference(BUILT_IN, PARAMETERS.keys() - {BOX}))
        return [name for name in PARAMETERS if self.understands(name)] + own

    def labels_of(self, name: str, settings: Mapping[str, Setting]) -> set[str]:
        """The labels that a case answers to: an unset parameter is both null and its default."""
        if name in settings and settings[name].value is not None:
            return {settings[name].label}
        parameter = self.parameter(name)
        default = gpu_count(settings) if name == "gpus" else parameter.default
        return {labels.UNSET} if default is None else {labels.UNSET, parameter.label(default)}

    def _flatten(
        self, table: Mapping[Any, Any], at: Location
    ) -> Iterator[tuple[str, Any, Location]]:
        for key, value in table.items():
            key_at = locate(key, at)
            if self.kind == "command" or key.partition(".")[0] != "engine_args":
                yield str(key), value, key_at
            elif key != "engine_args":
                yield _engine_arg(key.removeprefix(ENGINE_ARGS)), value, key_at
            elif isinstance(value, Mapping):
                for name, item in value.items():
                    yield _engine_arg(name), item, locate(name, key_at)
            elif value is not None:
                raise key_at.error("name each argument, as in `engine_args.block_size: 32`")

    def _check_name(self, name: str, at: Location) -> None:
        if not re.fullmatch(NAME, name):
            raise at.error(
                f"{name!r} is not a parameter name: write `name: value`, with a space after the "
                "colon, and quote a value that has commas"
            )
        if name in BUILT_IN:
            raise at.error(f"{{{name}}} is filled by the harness; give the parameter another name")
        if name == "gpu":
            raise at.error("gpu names the card, and only in an expect rule. Did you mean 'gpus'?")
        if name in ("include", "exclude", "expect", "budgets") and name not in self.placeholders:
            raise at.error(f"{name} is a top-level key, not a parameter; remove its indentation")
        if self.kind == "command":
            return
        argument = name.removeprefix(ENGINE_ARGS)
        if argument != name and argument in _PARALLEL_SIZES:
            raise at.error(f"write {_SYNONYMS[argument]} for {name}, so that its GPUs are reserved")
        if self.understands(name) or name in self.placeholders:
            return
        if name in PARAMETERS or argument != name:
            others = kinds_where(
                lambda kind: kind.package and (argument != name or name in kind.parameters)
            )
            raise at.error(f"{name} is only for {others}; this workload is {self.kind}")
        hint = suggest(name, self.known())
        if name in _SYNONYMS:
            hint = f"Did you mean {_SYNONYMS[name]!r}?"
        elif workload_kinds()[self.kind].package:
            hint += f" For an argument of the engine's own, write {ENGINE_ARGS}{name}."
        raise at.error(f"unknown parameter {name!r}. {hint}")


def value_of(settings: Mapping[str, Setting], name: str, default: Any = None) -> Any:
    value = settings[name].value if name in settings else None
    return default if value is None else value


def rank_count(settings: Mapping[str, Setting]) -> int:
    return math.prod(int(value_of(settings, name, 1)) for name in ("dp", "tp", "pp"))


def gpu_count(settings: Mapping[str, Setting]) -> int:
    return int(value_of(settings, "gpus") or rank_count(settings))


def _engine_arg(name: str) -> str:
    return ENGINE_ARGS + name.lstrip("-").replace("-", "_")
