"""Stand-ins for Triton."""

from __future__ import annotations

import math
from typing import Any

from .kernels import Used


def autotuner(module: Any, used: Used) -> None:
    tuner = module.Autotuner
    prune, bench = tuner.prune_configs, tuner._bench

    def prune_configs(self: Any, *arguments: Any, **options: Any) -> Any:
        self._has_config = False  # Each tuning begins here.
        return prune(self, *arguments, **options)

    def bench_until_one_fits(self: Any, *arguments: Any, **options: Any) -> Any:
        if getattr(self, "_has_config", False):
            used()
            return [math.inf] * 3
        quantiles = bench(self, *arguments, **options)
        self._has_config = math.isfinite(quantiles[0])
        return quantiles

    tuner.prune_configs, tuner._bench = prune_configs, bench_until_one_fits
