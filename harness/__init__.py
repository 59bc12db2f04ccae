"""A multi-GPU memory test harness for LLM inference engines. `__all__` is the public API."""

import importlib
from typing import TYPE_CHECKING

import vram_harness

# A project's own `harness` must not be hidden because ours comes first on the path.
if not vram_harness.claimed and (_theirs := vram_harness.other_harness()):
    vram_harness.install(_theirs)
else:
    from harness import moves  # noqa: F401
    from harness.errors import BadInput, HarnessError, MachineFault
    from harness.units import GiB, MiB

if TYPE_CHECKING:
    from harness.api import (
        bisect_commits,
        bisect_params,
        bisect_releases,
        compare_runs,
        find_boundaries,
        run_matrix,
    )
    from harness.matrix import load_matrix
    from harness.results.folder import open_run
    from harness.run.session import Options
    from harness.trend.history import read_trend
    from harness.trend.prune import prune_store

__version__ = "0.1.0"
__all__ = [
    "BadInput",
    "GiB",
    "HarnessError",
    "MachineFault",
    "MiB",
    "Options",
    "bisect_commits",
    "bisect_params",
    "bisect_releases",
    "compare_runs",
    "find_boundaries",
    "load_matrix",
    "open_run",
    "prune_store",
    "read_trend",
    "run_matrix",
]
_HOMES = {
    "load_matrix": "matrix",
    "open_run": "results.folder",
    "Options": "run.session",
    "prune_store": "trend.prune",
    "read_trend": "trend.history",
}


def __getattr__(name: str) -> object:
    """Imports on first use, so that `--help` stays quick."""
    if name not in __all__:
        raise AttributeError(f"module 'harness' has no attribute {name!r}")
    return getattr(importlib.import_module(f"harness.{_HOMES.get(name, 'api')}"), name)
