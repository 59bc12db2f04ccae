"""A compile cache that launches share. A stand-in plays vLLM, and has its lack of care."""

import json
import os
import subprocess
import sys

import pytest

from harness.cluster.staging import link_site
from harness.matrix import load_matrix
from harness.workloads import vllm
from tests.support import environ, write

BACKENDS = """
import ast, os, time
from pathlib import Path

class CompilerManager:
    def initialize_cache(self, cache_dir, disable_cache=False):
        self.folder = Path(cache_dir)
        self.index = self.folder / "vllm_compile_cache.py"
        self.cache = ast.literal_eval(self.index.read_text()) if self.index.exists() else {}
    def load(self, number):
        return int((self.folder / self.cache[number]).read_text()) if number in self.cache else None
    def save_to_file(self):
        self.index.write_text(repr(self.cache))

class VllmBackend:
    def __init__(self):
        self.compiler_manager = CompilerManager()
    def __call__(self, die=False):
        manager, compiled = self.compiler_manager, []
        os.makedirs("cache/rank_0_0", exist_ok=True)
        manager.initialize_cache("cache/rank_0_0")
        for number in (0, 1):
            if manager.load(number) is None:
                manager.cache[number] = f"piece{number}"
                (manager.folder / f"piece{number}").write_text(str(number))
                compiled.append(number)
                time.sleep(0.2)
            if die:
                (manager.folder / "debris").touch()
                os._exit(1)
        return compiled
"""


@pytest.fixture
def start(tmp_path):
    write(tmp_path / "vllm/__init__.py", "__version__ = '9.0'")
    write(tmp_path / "vllm/compilation/backends.py", BACKENDS)
    text = "{workload: {kind: vllm, env: {VLLM_CACHE_ROOT: cache}}, params: {model: tiny}}"
    [case] = load_matrix(write(tmp_path / "m.yaml", text)).cases
    env = environ(**{k: v for k, v in vllm.environment(case).items() if isinstance(v, str)})
    env |= {"PYTHONPATH": str(link_site(tmp_path / "site")), "VRAM_PROBE_EVENTS": str(tmp_path)}

    def start(count=1, die=False):
        """The pieces that each of `count` starts at once had to compile."""
        code = f"from vllm.compilation.backends import *; print(VllmBackend()({die}))"
        options = {"cwd": tmp_path, "env": env, "stdout": subprocess.PIPE}
        starts = [subprocess.Popen([sys.executable, "-c", code], **options) for _ in range(count)]
        outputs = [each.communicate()[0] for each in starts]
        return sorted(json.loads(output.splitlines()[-1]) for output in outputs if output)

    return start


def test_of_several_starts_at_once_only_one_compiles(start):
    assert start(3) == [[], [], [0, 1]]


@pytest.mark.parametrize(("file", "rebuilt"), [("vllm_compile_cache.py", [0, 1]), ("piece1", [1])])
def test_what_is_damaged_is_compiled_again(start, tmp_path, file, rebuilt):
    start()
    (tmp_path / "cache/rank_0_0" / file).write_text("{0: 'pie")
    assert (start(), start()) == ([rebuilt], [[]])


def test_what_a_killed_start_left_is_removed(start, tmp_path):
    assert (start(die=True), start()) == ([], [[0, 1]])
    assert "debris" not in os.listdir(tmp_path / "cache/rank_0_0")
