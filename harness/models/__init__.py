"""Model shapes: with random weights, a `config.json` is all that an engine needs."""

from harness.models.shape import Shape, read_shape
from harness.models.sources import local_model, resolve_model, shipped_models

__all__ = ["Shape", "local_model", "read_shape", "resolve_model", "shipped_models"]
