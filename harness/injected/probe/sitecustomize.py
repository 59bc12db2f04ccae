"""Python runs this at start-up in every process of a workload, because it is on PYTHONPATH."""

import importlib.machinery
import importlib.util
import os
import sys


def _run_shadowed_hook() -> None:
    # Debian, conda and some engine images ship a sitecustomize of their own.
    here = os.path.dirname(__file__)
    after_us = sys.path[sys.path.index(here) + 1 :] if here in sys.path else []
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", after_us)
    if spec and spec.loader and spec.origin != __file__:
        sys.modules["sitecustomize"] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


if __name__ == "sitecustomize":
    try:
        if os.environ.get("VRAM_PROBE_EVENTS"):
            importlib.import_module("vram_probe.patches").install()
    finally:
        _run_shadowed_hook()
