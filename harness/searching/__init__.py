"""Binds the algorithms of `harness.search` to a `Runner`. Each search is saved in its run."""

from harness.results.model import Boundary, BoundarySearch, ParamsBisect, Probe
from harness.searching.boundary import declared_boundaries, find_boundary
from harness.searching.params import bisect_params

__all__ = [
    "Boundary",
    "BoundarySearch",
    "ParamsBisect",
    "Probe",
    "bisect_params",
    "declared_boundaries",
    "find_boundary",
]
