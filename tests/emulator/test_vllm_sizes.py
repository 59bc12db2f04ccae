"""A compile is kept to its own graph sizes wherever code that shapes it could have read them."""

import importlib
import sys
from types import SimpleNamespace

import pytest

from harness.emulator.startup.vram_stand_ins.vllm_sizes import bound_to
from tests.support import write

FILES = {
    "vllm/compilation/__init__.py": "",
    "vllm/compilation/passes/fusion/norm.py": "",
    "vllm/compilation/cuda_graph.py": "",
    "vllm/__init__.py": "",
    "vllm/base.py": "class Base: pass",
    "vllm/layer.py": "from vllm.base import Base\nclass Layer(Base): pass",
    "vllm/traced.py": "",
}


@pytest.mark.parametrize(
    ("file", "bound"),
    [
        ("vllm/layer.py", True),
        ("vllm/base.py", True),
        ("vllm/traced.py", True),
        ("vllm/compilation/passes/fusion/norm.py", True),
        ("vllm/compilation/cuda_graph.py", False),
    ],
)
def test_a_file_that_names_the_sizes(tmp_path, monkeypatch, file, bound):
    for name, text in (FILES | {file: f"{FILES[file]}\nmax_capture_size = 8"}).items():
        write(tmp_path / name, text)
    monkeypatch.syspath_prepend(tmp_path)
    try:
        *_, layer = map(importlib.import_module, ["vllm.compilation", "vllm.traced", "vllm.layer"])
        config = SimpleNamespace(cudagraph_capture_sizes=[1, 8], mode=3)
        model = SimpleNamespace(modules=lambda: [layer.Layer()], compilation_config=config)
        traced = SimpleNamespace(inlined_sources=[SimpleNamespace(module="vllm.traced")])
        sizes = bound_to(model, SimpleNamespace(source_info=lambda: traced))
        assert sizes == ("{'cudagraph_capture_sizes': [1, 8]}" if bound else None)
    finally:
        for name in [name for name in sys.modules if name.partition(".")[0] == "vllm"]:
            del sys.modules[name]
