"""Stand-ins for Flash Linear Attention, of which each engine has its own copy."""

from __future__ import annotations

from typing import Any

from .kernels import Used


def chunk_counts(module: Any, used: Used) -> None:
    from .indices import compute_indices

    for name in ("prepare_lens", "prepare_chunk_indices"):
        compute_indices(module, name, used)
