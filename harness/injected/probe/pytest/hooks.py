"""Adds the probe's plugin to a pytest that the workload runs, in whatever environment."""

from __future__ import annotations

from typing import Any

from ..recorder import guarded, recorder
from ..wrapping import before


@guarded
def _register(config: Any, *_: object) -> None:
    # A pytest that a test runs in the same process, as pytester does, belongs to that test.
    if not recorder.runs_tests:
        from . import plugin

        config.pluginmanager.register(plugin.MeasuringPlugin(), plugin.NAME)


@guarded
def _patch_config(module: Any) -> None:
    before(module.Config, "_do_configure", _register)


ON_IMPORT = {"_pytest.config": _patch_config}
