"""CI stages. What services share is here, and each service is a folder that fits `Service`."""

import importlib
import pkgutil
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from harness.errors import BadInput

if TYPE_CHECKING:
    from harness.ci.stage import Stage

SERVICES = [module.name for module in pkgutil.iter_modules(__path__) if module.ispkg]


class Service(Protocol):
    """What `pipeline` and the steps' commands call. Each step returns its exit code."""

    #: Where committed baseline files are, unless `--baselines` says.
    BASELINES: Path

    def definition(self, stage: "Stage", as_json: bool) -> str:
        """The stage, as the service reads it."""

    def cautions(self, stage: "Stage") -> list[str]:
        """What is likely to fail once the service runs it."""

    def find_baselines(self, stage: "Stage") -> int: ...

    def run_shard(self, lane: str, step: str, arguments: Sequence[str]) -> int: ...

    def close(self, stage: "Stage") -> int: ...

    def run_bisect(self, lane: str, arguments: Sequence[str]) -> int: ...


def service(name: str) -> Service:
    if name not in SERVICES:
        raise BadInput(f"--ci {name}: expected {' or '.join(SERVICES)}")
    return importlib.import_module(f"{__name__}.{name}")
