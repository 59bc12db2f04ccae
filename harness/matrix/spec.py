"""The shape of a matrix file. The JSON Schema is generated from these models."""

import difflib
import re
import shlex
from collections.abc import Callable, Mapping
from functools import partial
from typing import Annotated, Any, cast, get_args

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SkipValidation,
    ValidationError,
    WithJsonSchema,
    create_model,
    model_validator,
)

from harness.matrix import placeholders, values
from harness.matrix.kinds import kinds_where, workload_kinds
from harness.matrix.location import Location, Table, locate, suggest
from harness.matrix.parameters import PARAMETERS
from harness.matrix.workload import CompileCache, LaunchMode, ServingMode
from harness.metrics import METRICS
from harness.status import FailureKind, Status

#: Top-level keys like these are ignored: a place for anchors.
IGNORED_KEYS = r"^(x-|\.|\$schema$)"
_EXAMPLES = {
    "workload": "`workload: {kind: vllm}`, or sglang, reference, or command",
    "kind": "`kind: vllm`, or sglang, reference, or command",
    "status": "`status: oom`, or error, timeout or pass",
    "param": "`param: max_cuda_graph_size`, or another parameter to search",
    "between": "`between: [1, 512]`, the two ends of the search",
}


def _one_of(literal: Any) -> BeforeValidator:
    return BeforeValidator(partial(values.choice, choices=get_args(literal)))


def _json(*types: str) -> WithJsonSchema:
    return WithJsonSchema({"type": list(types)})


def _template(value: object) -> str:
    template = values.text(value)
    placeholders.names(template)
    return template


def _variable(value: object) -> str:
    return "" if value is None else _template(value)


def _mapping(value: object) -> object:
    if not isinstance(value, Mapping):
        raise ValueError("expected `name: value` pairs")
    return value


def _listed(value: object) -> object:
    return value if isinstance(value, list) else [value]


def _pair(value: object) -> object:
    if not isinstance(value, list) or len(value) != 2:
        raise ValueError("expected the two ends, such as [1, 512]")
    return value


def _words(value: object) -> object:
    if isinstance(value, list):
        return value
    try:
        return shlex.split(values.text(value))
    except ValueError as error:
        raise ValueError(f"{str(error).lower()}; a list of arguments needs no escapes") from None


def _environment(value: object) -> object:
    if not isinstance(value, Mapping):
        raise ValueError("expected `NAME: value` pairs")
    for name in value:
        if not name or "=" in name or "\0" in name:
            raise ValueError(f"{name!r} is not a variable's name; write `NAME: value`")
    return value


_SCALAR = _json("string", "number", "boolean")
_Text = Annotated[str, BeforeValidator(values.text), _SCALAR]
_Template = Annotated[str, BeforeValidator(_template), _SCALAR]
_Variable = Annotated[str, BeforeValidator(_variable), _json("string", "number", "boolean", "null")]
_Size = Annotated[int, BeforeValidator(values.size), _json("string", "number")]
_Count = Annotated[int, BeforeValidator(values.count), _json("string", "integer")]
_Duration = Annotated[float, BeforeValidator(values.duration), _json("string", "number")]
# Left as the document has it, lines and all: how to read it depends on the workload's kind.
_Settings = Annotated[SkipValidation[dict[str, Any]], BeforeValidator(_mapping)]


def _one_or_many(read: Callable[[object], object], item: Any) -> BeforeValidator:
    return BeforeValidator(read, json_schema_input_type=list[item] | item)


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if not isinstance(data, Mapping):
            raise ValueError(f"expected a mapping with keys from: {', '.join(cls.model_fields)}")
        for key in data:
            if key not in cls.model_fields and isinstance(data, Table):
                raise key.at.error(f"unknown key {key!r}. {cls._hint(key)}")
        # An empty key is an absent one, as when all its entries are commented out.
        return {str(key): value for key, value in data.items() if value is not None}

    @classmethod
    def _hint(cls, key: str) -> str:
        return suggest(key, cls.model_fields)


class WorkloadSpec(Section):
    """What each case runs."""

    kind: Annotated[str, BeforeValidator(lambda v: values.choice(v, tuple(workload_kinds())))] = (
        Field(json_schema_extra=lambda schema: schema.update(enum=[*workload_kinds()]))
    )
    run: Annotated[list[_Template], _one_or_many(_words, _Template)] = Field(
        [], description="A command's arguments, or one string to split. No shell is involved."
    )
    launch: Annotated[LaunchMode, _one_of(LaunchMode)] | None = Field(
        None, description="One process per GPU, with torchrun's variables, or one that sees all."
    )
    cwd: _Template = Field(".", description="Relative to the matrix's folder.")
    env: Annotated[dict[str, _Variable], BeforeValidator(_environment)] = {}
    requires: Annotated[list[_Template], _one_or_many(_listed, _Template)] = Field(
        [], description="Packages to install in a cached environment."
    )
    python: _Template | None = Field(None, description="An interpreter that is already set up.")
    compile_cache: Annotated[CompileCache, _one_of(CompileCache)] | None = Field(
        None, description="For an engine: a first start (cold, the default) or a second (warm)."
    )
    round: Annotated[str, BeforeValidator(values.function)] | None = Field(
        None, description="MODULE:FUNCTION, whose every call is a round. A script is `__main__`."
    )
    mode: Annotated[ServingMode, _one_of(ServingMode)] | None = Field(
        None, description="For an engine: offline, the default, or its own HTTP server under load."
    )
    ready: _Template | None = Field(
        None, description="For a command that is a server: the URL to wait for. {port} is free."
    )
    load: Annotated[list[_Template], _one_or_many(_words, _Template)] = Field(
        [], description="A command to run `rounds` times once the server is ready."
    )

    @model_validator(mode="after")
    def _only_engines_compile(self) -> "WorkloadSpec":
        if self.compile_cache and not workload_kinds()[self.kind].package:
            raise ValueError(
                f"compile_cache is only for {kinds_where(lambda k: k.package)}; remove it"
            )
        return self


class ExpectSpec(Section):
    """An outcome other than a pass."""

    when: _Settings = Field({}, description="Parameter values, and `gpu` for the card.")
    status: Annotated[Status, _one_of(Status)]
    kind: Annotated[FailureKind, _one_of(FailureKind)] | None = None

    @classmethod
    def _hint(cls, key: str) -> str:
        return f"{super()._hint(key)} Parameters and gpu go under when."

    @model_validator(mode="after")
    def _failure(self) -> "ExpectSpec":
        if self.kind and self.status == "pass":
            raise ValueError("a pass has no failure kind; remove kind, or change the status")
        return self


class BoundarySpec(Section):
    """A search that is run and recorded with the cases."""

    param: _Text
    between: Annotated[list[_Text], BeforeValidator(_pair)]
    step: _Text | None = None
    repeat: Annotated[int, BeforeValidator(values.whole), _json("string", "integer")] = 1
    when: _Settings = Field({}, description="Parameter values that choose the cases.")


class Budget(Section):
    """Inclusive limits on one metric."""

    min: _Size | None = None
    max: _Size | None = None

    @model_validator(mode="after")
    def _satisfiable(self) -> "Budget":
        if self.min is None and self.max is None:
            raise ValueError("give a min, a max or both")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("min is above max, so no case could pass; are they swapped?")
        return self


class TokenBudget(Budget):
    """Inclusive limits on a count, such as of tokens."""

    min: _Count | None = None
    max: _Count | None = None


class _Limits(Section):
    @classmethod
    def _hint(cls, key: str) -> str:
        if key == "min_free_bytes":
            return "PyTorch frees its cache on demand, so put the budget on min_headroom_bytes."
        return super()._hint(key)


_BUDGETS = {"bytes": Budget | None, "tokens": TokenBudget | None, "count": TokenBudget | None}
Budgets: Any = create_model(
    "Budgets",
    __base__=_Limits,
    __doc__="Limits on each case's worst rank.",
    **cast(Any, {n: (_BUDGETS[m.unit], None) for n, m in METRICS.items() if n != "min_free_bytes"}),
)


def _share(value: object) -> float:
    return 0.0 if re.fullmatch(r"0\.?0* ?%?", str(value)) else values.fraction(value)


class ToleranceSpec(Section):
    """A change counts if it is larger than both."""

    absolute: _Size | None = None
    relative: Annotated[float, BeforeValidator(_share), _json("string", "number")] | None = None


#: For every metric, `default`; for one, its name.
Tolerances: Any = create_model(
    "Tolerances",
    __base__=Section,
    __doc__="How much a metric may worsen against a baseline.",
    **cast(Any, dict.fromkeys(("default", *Budgets.model_fields), (ToleranceSpec | None, None))),
)


class MatrixSpec(Section):
    """A vram-harness matrix."""

    name: _Text | None = Field(None, description="By default, the file's name.")
    description: _Text | None = None
    emulate: _Text = Field("4xL4", description="The box to emulate where there are no GPUs.")
    workload: WorkloadSpec
    params: _Settings = Field({}, description="Parameters that are the same in every case.")
    matrix: _Settings = Field({}, description="Axes, which are crossed.")
    exclude: Annotated[list[_Settings], _one_or_many(_listed, _Settings)] = Field(
        [], description="Combinations to drop from the crossed axes."
    )
    include: Annotated[list[_Settings], _one_or_many(_listed, _Settings)] = Field(
        [], description="Extra cases."
    )
    expect: Annotated[list[ExpectSpec], _one_or_many(_listed, ExpectSpec)] = []
    budgets: Budgets | None = None
    tolerances: Tolerances | None = None
    boundaries: Annotated[list[BoundarySpec], _one_or_many(_listed, BoundarySpec)] = []
    timeout: _Duration = Field(20 * 60, description="For each case, such as 90s or 20m.")
    host_memory: _Size | None = Field(None, description="Host memory that one case needs.")

    @classmethod
    def _hint(cls, key: str) -> str:
        if key in WorkloadSpec.model_fields:
            return "Indent it under workload."
        if key in PARAMETERS:
            return "Indent it under params or matrix."
        return super()._hint(key)


def read_spec(document: Any, start: Location) -> MatrixSpec:
    if not isinstance(document, Table):
        raise start.error("this is not a matrix: expected keys such as `workload:` and `matrix:`")
    keys = Table({key: value for key, value in document.items() if not _is_aside(key, value)})
    try:
        return MatrixSpec.model_validate(keys)
    except ValidationError as errors:
        error = errors.errors()[0]
        path = ".".join(step for step in error["loc"] if isinstance(step, str))
        if error["type"] == "missing":
            message = f"{path} is missing; add {_EXAMPLES[str(error['loc'][-1])]}"
        else:
            message = f"{path}: {error['msg'].removeprefix('Value error, ')}"
        raise find(document, error["loc"], start).error(message) from None


def find(document: Any, path: tuple[str | int, ...], default: Location) -> Location:
    """The line of a key or item, or else of the nearest one above it."""
    at, node = default, document
    for step in path:
        if isinstance(node, Table) and step in node:
            key = next(key for key in node if key == step)
            at, node = key.at, node[key]
        elif isinstance(node, list) and isinstance(step, int):
            at, node = locate(node[step], at), node[step]
    return at


def _is_aside(key: str, value: object) -> bool:
    """Whether a top-level key only holds an anchor, and is no misspelling of one of ours."""
    if re.match(IGNORED_KEYS, key):
        return True
    aliased = getattr(value, "aliased", False)
    return aliased and not difflib.get_close_matches(key, MatrixSpec.model_fields, cutoff=0.75)
