"""Replays a compile that an earlier start made: its code, and the memory that it took.

vLLM's own cache would give the code. But a warm start has more room for its KV cache than a cold
one, so the compile's allocations are made again, and the outcome is checked against the record.
"""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Any

import torch

from . import COMPILES_VARIABLE, report_use, takes_shortcuts, tuning, vllm_sizes
from .compile_store import Compile, CompileEntry, replacing, surroundings
from .footprint import Footprint, Mark, SinceMark, can_record
from .kernels import Used
from .vllm_layers import describe, share_fake_tensors

_Call = Callable[..., Any]
#: vLLM lists its compiled pieces in this file, by their absolute paths.
_INDEX = "vllm_compile_cache.py"
_REFUSED = Compile(None, {})


def replay(module: Any, used: Used) -> None:
    """vLLM calls `aot_compile` when its own cache has nothing, and then runs the result once."""
    wrapper = module.TorchCompileWithNoGuardsWrapper
    original, initialise = wrapper.aot_compile, wrapper.__init__
    models: set[int] = set()

    @functools.wraps(initialise)
    def count(model: Any, *arguments: Any, **options: Any) -> None:
        models.add(id(model))
        initialise(model, *arguments, **options)

    def aot_compile(model: Any, *arguments: Any, **options: Any) -> Any:
        def compile() -> Any:
            return original(model, *arguments, **options)

        # What Dynamo learns from one model changes how it compiles the next, such as a draft.
        if not (len(models) == 1 and _is_wanted() and can_record() and _is_replayable(model)):
            return compile()
        return _Compilation(model, (arguments, options)).get(compile, used)

    wrapper.aot_compile, wrapper.__init__ = aot_compile, count
    vllm_sizes.hash_without(_is_wanted)


def _is_wanted() -> bool:
    return takes_shortcuts() and bool(os.environ.get(COMPILES_VARIABLE))


def _is_replayable(model: Any) -> bool:
    """Whether it is saved and loaded in the known way, and its first run uses all of its code."""
    config = model.compilation_config
    return bool(
        hasattr(sys.modules.get("vllm.compilation.decorators"), "_try_load_aot_compiled_fn")
        and hasattr(model, "was_aot_compile_fn_loaded_from_disk")
        and getattr(model, "_aot_compilation_path", None)
        and not sys.modules["vllm.envs"].VLLM_DISABLE_COMPILE_CACHE
        and len(getattr(config, "get_compile_ranges", list)()) == 1
        and not config.compile_sizes
    )


class _Compilation:
    """One model's compile in one process, up to the end of its first run."""

    def __init__(self, model: Any, inputs: object) -> None:
        self._model = model
        self._root = Path(sys.modules["vllm.envs"].VLLM_CACHE_ROOT)
        self._saved = Path(model._aot_compilation_path)
        self._mark = Mark()
        self._lock = ExitStack()
        self._entry = CompileEntry(
            os.environ[COMPILES_VARIABLE],
            # This path has vLLM's own hash of its configuration, and the rank.
            self._saved.relative_to(self._root),
            describe((inputs, dict(model.named_parameters()), dict(model.named_buffers()))),
            self._mark.below_peak,
            surroundings("vllm", __package__),
        )

    def get(self, compile: _Call, used: Used) -> Any:
        found = self._find()
        # Ranks wait for each other in the first run, so their locks could form a circle.
        if found is None and torch.distributed.get_world_size() == 1:
            self._lock = self._entry.lock()
            found = self._find()
        if found is None:
            return self._record(compile)
        self._lock.close()
        if found.record and self._mark.has_room_for(Footprint(*found.record["footprint"])):
            if function := self._load(found):
                used()
                return self._replay(function, found.record)
            self._give_up("vLLM could not load it")
        return compile()

    def _find(self) -> Compile | None:
        found = self._entry.read()
        sizes = found and found.record and found.record["sizes"]
        return found if sizes in (None, vllm_sizes.of(self._model)) else None

    def _record(self, compile: _Call) -> _Call:
        with self._lock:
            function = self._model.aot_compiled_fn = compile()
            footprint = self._mark.footprint()
            share_fake_tensors(function._artifacts.compiled_fn.graph_module)
            self._model.save_aot_compiled_function()
            files = self._files() if footprint else None
            sizes = vllm_sizes.bound_to(self._model, function)
            lock = self._lock.pop_all()

        @contextmanager
        def first_run() -> Iterator[None]:
            with lock, tuning.watch() as tuned:
                yield
                record = {
                    "root": str(self._root),
                    "sizes": sizes,
                    "footprint": footprint,
                    "tuned": tuned,
                    "growth": self._mark.growth(),
                    "code": self._mark.code(),
                }
                self._entry.write(Compile(record, files) if files else _REFUSED)

        return self._first_within(first_run(), function)

    def _replay(self, function: _Call, record: dict[str, Any]) -> _Call:
        # Loading allocates a few bytes for a moment, which a compile does not.
        count, requested, *_ = self._mark.growth()
        self._mark.replay(Footprint(*record["footprint"]))

        @contextmanager
        def first_run() -> Iterator[None]:
            with tuning.forgetting(), tuning.only(record["tuned"]):
                yield
            self._mark.set_code(record["code"])
            now, then = self._mark.growth(), SinceMark(*record["growth"])
            now = SinceMark(now.allocations - count, now.requested - requested, *now[2:])
            if now != then:
                self._give_up(f"it had {then}, and now {now}")

        return self._first_within(first_run(), function)

    def _give_up(self, reason: str) -> None:
        print(f"[vram-harness] This compile will not be replayed again: {reason}.")
        self._entry.write(_REFUSED)
        report_use("vllm-replay-differed")

    def _first_within(self, context: AbstractContextManager[None], function: _Call) -> _Call:
        def run(model: Any, *arguments: Any, **options: Any) -> Any:
            model.aot_compiled_fn = function
            with context:
                return function(model, *arguments, **options)

        # It is on disk by now, so vLLM need not save it.
        self._model.was_aot_compile_fn_loaded_from_disk = True
        return run

    def _files(self) -> dict[str, bytes] | None:
        """What vLLM saved for this rank. Later releases put all of it in one file."""
        pieces = Path(self._model.compilation_config.local_cache_dir or self._saved)
        if not (self._saved.is_file() and pieces.is_relative_to(self._root)):
            return None
        own = pieces.rglob("*") if pieces.parent.name == self._saved.parent.name else ()
        files = [*filter(Path.is_file, own), self._saved]
        return {str(file.relative_to(self._root)): file.read_bytes() for file in files}

    def _load(self, found: Compile) -> Any:
        old, new = (repr(f"{root}/")[1:-1].encode() for root in (found.record["root"], self._root))
        for name, data in found.files.items():
            with replacing(self._root / name) as draft:
                draft.write_bytes(data.replace(old, new) if name.endswith(_INDEX) else data)
        load = sys.modules["vllm.compilation.decorators"]._try_load_aot_compiled_fn
        with tuning.forgetting():
            return load(self._model, str(self._saved))
