"""Every module of 0.1.0 still imports, with each public name and the parameters that it took."""

import importlib
import inspect
import json
import subprocess
import sys
from functools import reduce
from pathlib import Path

import pynvml
import pytest

from tests.support import environ

RELEASED = json.loads(Path(__file__).with_name("names.json").read_text())
#: Positional parameters of internal functions, which were named after a type that was renamed.
RENAMED = {"sighting": "occurrence", "digest": "summary"}
#: These import torch, which is slow.
IN_THE_WORKLOAD = ("harness.engine", "harness.probe", "harness.workloads.scripts")


@pytest.fixture(autouse=True)
def as_a_workload_sees_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "vram_pynvml", pynvml)
    for part in ("", ".collector", ".vllm", ".wrapping"):
        probe = importlib.import_module(f"harness.probe{part}")
        monkeypatch.setitem(sys.modules, f"vram_probe{part}", probe)


@pytest.mark.parametrize(
    "module",
    [
        pytest.param(name, marks=[pytest.mark.slow] * name.startswith(IN_THE_WORKLOAD))
        for name in RELEASED
        if name != "harness.__main__"
    ],
)
def test_a_released_module_has_its_names(module):
    imported = importlib.import_module(module)
    for name, parameters in RELEASED[module].items():
        found = reduce(getattr, name.split("."), imported)
        # A command is called through its flags, and pytest makes its own nodes.
        if parameters and not name.endswith(("command", "CaseItem")):
            taken = inspect.signature(found).parameters.values()
            now = [p.name for p in taken if p.name != "self" and not str(p).startswith("*")]
            assert now[: len(parameters)] == [RENAMED.get(p, p) for p in parameters], name


def test_an_old_path_gives_the_same_objects():
    from harness.bisecting import bench
    from harness.results.trust import qualify

    from harness.measure.marginal import mark_marginal
    from harness.search.revisions.launcher import RevisionLauncher

    assert (qualify, bench.Bench) == (mark_marginal, RevisionLauncher)
    with pytest.raises(ImportError):
        from harness.bisecting import nothing  # noqa: F401


@pytest.mark.slow
def test_an_old_path_runs_as_a_program():
    command = [sys.executable, "-m", "harness.engine", "--help"]
    assert "--cuda-graph-sizes" in subprocess.check_output(command, env=environ(), text=True)
