"""A good and a bad setting of one case."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from harness.errors import BadInput
from harness.matrix import Case
from harness.matrix.axis import GRAPH_CUT, Axis, capture_sizes, read_axis, searchable
from harness.matrix.location import Location, suggest
from harness.metrics import Metrics
from harness.units import magnitude

MAX_KEYS = 16
_AT = Location("bisect params")
#: Stand-ins for an unset end of an axis. A fix is always run, so a wrong one only costs precision.
_USUAL = {"gpu_memory_utilization": 0.9, "max_num_seqs": 256, "max_num_batched_tokens": 8192}


@dataclass(frozen=True)
class Difference:
    #: With what the two sides share.
    case: Case
    #: The keys that differ. None is the engine's default.
    good: dict[str, Any]
    bad: dict[str, Any]

    @classmethod
    def of(cls, case: Case, good: Mapping[str, Any], bad: Mapping[str, Any]) -> "Difference":
        sides = [case.plan.vocabulary.settings(side, _AT) for side in (good, bad)]
        names = [searchable(case, name, _AT) for name in {**sides[0], **sides[1]}]
        values: list[dict[str, Any]] = [{}, {}]
        for name in names:
            for own, other, chosen in zip(sides, reversed(sides), values, strict=True):
                setting = own.get(name) or case.settings.get(name)
                # A side that is silent keeps the matrix's value, unless that is the other side's.
                unset = setting is None or (name not in own and setting.label == other[name].label)
                chosen[name] = None if setting is None or unset else setting.value
        differing = [name for name in names if values[0][name] != values[1][name]]
        if not differing:
            raise _AT.error("the good and the bad setting are the same; change a value")
        if len(differing) > MAX_KEYS:
            raise _AT.error(f"{len(differing)} keys differ, and the limit is {MAX_KEYS}; drop some")
        # Checked whole, since the shared keys may be valid only with the others.
        base = case.with_params(values[0]).apart_from(differing)
        base.with_params(values[1])
        return cls(base, *({name: side[name] for name in differing} for side in values))

    @property
    def ends(self) -> list[Case]:
        return [self.case.with_params(side) for side in (self.good, self.bad)]

    def mixed(self, changed: Collection[str]) -> dict[str, Any]:
        """The good setting, with these keys at their bad values."""
        return {key: (self.bad if key in changed else self.good)[key] for key in self.good}

    def axis(self, key: str, setting: Mapping[str, Any]) -> tuple[Axis, bool] | None:
        """The values from a key's good one to its bad one, and whether they rise that way."""
        case = self.case.with_params(setting)
        ends = [_stand_in(case, key) if s[key] is None else s[key] for s in (self.good, self.bad)]
        if any(end is None or isinstance(end, bool) for end in ends):
            return None
        # A version or a name has no values in between.
        if any(f"{{{key}}}" in requirement for requirement in case.workload.requires):
            return None
        if any(isinstance(end, str) and not end.lower().endswith("b") for end in ends):
            return None
        try:
            axis = read_axis(case, key, ends[0], ends[1], None, _AT)
            return axis, magnitude(ends[0]) < magnitude(ends[1])
        except (BadInput, ValueError):
            return None


def check_metric(metric: str | None) -> None:
    if metric is not None and metric not in Metrics.model_fields:
        raise BadInput(f"there is no metric {metric!r}. {suggest(metric, Metrics.model_fields)}")


def _stand_in(case: Case, key: str) -> Any:
    if key == GRAPH_CUT:
        return max(capture_sizes(case), default=None)
    default = case.plan.vocabulary.parameter(key).default
    return default if case.workload.kind == "command" else _USUAL.get(key, default)
