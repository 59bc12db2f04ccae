"""What a server's command line says, in a matrix's words."""

import math
import re
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from harness.results.redaction import is_secret

#: A URL with a login or a signature, or a token as the hub and others spell theirs.
_SECRET_VALUE = re.compile(r"://[^/\s]*@|://\S*\?\S*=|\b(hf_[A-Za-z0-9]{20}|sk-[\w-]{16})")


class Omission(Enum):
    """Why something is left out of the matrix. Each value leads a comment."""

    NO_EFFECT = "Left out, since they do not affect GPU memory"
    NOT_REPRODUCED = "Left out, though they may affect GPU memory"
    SECRET = "Left out, since they hold secrets"
    SURROUNDINGS = "Left out, since they are no part of the server's command"


@dataclass
class Deployment:
    kind: str
    #: The package to install, as in `vllm==0.19.0`.
    requirement: str
    params: dict[str, Any] = field(default_factory=dict)
    env: dict[str, str] = field(default_factory=dict)
    #: Names only, so that no secret can be among them.
    omitted: dict[Omission, list[str]] = field(default_factory=dict)
    #: What the user should know before running it.
    cautions: list[str] = field(default_factory=list)

    @property
    def gpus(self) -> int:
        ranks = math.prod(self.params.get(name, 1) for name in ("dp", "tp", "pp"))
        return int(self.params.get("gpus", ranks))

    def omit(self, name: str, why: Omission) -> None:
        if name not in self.omitted.setdefault(why, []):
            self.omitted[why].append(name)


def holds_secret(name: str, value: object) -> bool:
    """By the name, or by the look of the value."""
    if isinstance(value, list):
        return any(holds_secret(name, item) for item in value)
    if isinstance(value, dict):
        return names_secret(name) or any(holds_secret(str(k), item) for k, item in value.items())
    if value is None or isinstance(value, bool):
        return False
    if re.fullmatch(r"-?[\d.]{1,9}", str(value)):  # To an engine, tokens are things to count.
        return names_secret(name) and not name.lower().endswith("token")
    return is_secret("_".join(_words(name))) or bool(_SECRET_VALUE.search(str(value)))


def names_secret(name: str) -> bool:
    """By its last word alone, which spares `pass_config` and `num_key_value_heads`."""
    return is_secret(_words(name)[-1])


def _words(name: str) -> list[str]:
    return [word for word in re.split(r"(?<=[a-z])(?=[A-Z])|[-_]", name) if word] or ["_"]
