"""Makes each call of the function that `--round` names a round, in a program that is unchanged."""

from __future__ import annotations

import functools
import inspect
import os
import sys
from collections.abc import Callable
from types import CodeType, FrameType, FunctionType
from typing import Any

from .imports import after_import
from .protocol import ROUND_VARIABLE
from .recorder import guarded, recorder
from .rounds import own_round

#: multiprocessing runs the script again in each child, under the second name.
_SCRIPTS = ("__main__", "__mp_main__")
#: A round lasts until the function has done its work, which for these is after it returns.
_BODIES: dict[Callable[[Any], bool], tuple[str, str]] = {
    inspect.isasyncgenfunction: (
        "async def",
        "async for item in _vram_call(*args, **kwargs): yield item",
    ),
    inspect.iscoroutinefunction: ("async def", "return await _vram_call(*args, **kwargs)"),
    inspect.isgeneratorfunction: ("def", "return (yield from _vram_call(*args, **kwargs))"),
    callable: ("def", "return _vram_call(*args, **kwargs)"),
}
_TEMPLATE = """
def make({cells}):
    {define} stand_in(*args, _vram_call, _vram_round, **kwargs):
        if 0: ({cells})
        with _vram_round():
            {body}
    return stand_in
"""


def install() -> None:
    module, _, name = os.environ.get(ROUND_VARIABLE, "").partition(":")
    if module:
        _await_definition(_SCRIPTS if module == "__main__" else (module,), name)
        after_import({module: lambda imported: _check(imported, name)})


@guarded
def _check(module: Any, name: str) -> None:
    if module.__name__ not in _SCRIPTS and not _patch(vars(module), name):
        recorder.complain(f"The module {module.__name__} has no function {name} to count rounds.")


def _await_definition(modules: tuple[str, ...], name: str) -> None:
    """A module may define the function and call it in one go, so follow its top level till then."""

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        code = arguments[0] if event == "exec" else None
        wanted = isinstance(code, CodeType) and name.partition(".")[0] in code.co_names
        if wanted and sys.gettrace() is None:
            sys.settrace(enter)

    def enter(frame: FrameType, event: str, argument: object) -> Any:
        if frame.f_globals.get("__name__") not in modules:
            return sys.settrace(None)
        sys.settrace(lambda *_: None)
        return follow

    def follow(frame: FrameType, event: str, argument: object) -> Any:
        if event != "return" and not _patch(frame.f_globals, name):
            return follow
        frame.f_trace = None
        return sys.settrace(None)

    sys.addaudithook(audit)


def _patch(namespace: dict[str, Any], name: str) -> bool:
    """False if there is nothing of that name yet."""
    first, *rest = name.split(".")
    target: Any = namespace.get(first)
    for part in rest:
        target = getattr(target, part, None)
    if not callable(target):
        return False
    function = getattr(target, "__func__", target)
    if not isinstance(function, FunctionType):  # As functools.cache makes.
        function = getattr(function, "__wrapped__", None)
    if isinstance(function, FunctionType):
        _rewrite(function)
    else:
        recorder.complain(
            f"{name} is not a Python function, so its calls are not counted as rounds. "
            f"Name a method, such as {name}.forward."
        )
    return True


def _rewrite(function: FunctionType) -> None:
    """Changes the function itself, since a decorator may already have registered it as a route."""
    if "_vram_call" in (function.__kwdefaults__ or ()):
        return
    original = FunctionType(
        function.__code__, function.__globals__, None, function.__defaults__, function.__closure__
    )
    original.__kwdefaults__ = function.__kwdefaults__
    _copy_description(function, original)
    define, body = next(parts for applies, parts in _BODIES.items() if applies(function))
    # New code must close over as many variables as the old.
    cells = [f"cell{n}," for n in range(len(function.__code__.co_freevars))]
    source = _TEMPLATE.format(cells="".join(cells), define=define, body=body)
    scope: dict[str, Callable[..., Any]] = {}
    exec(compile(source, "<vram-probe>", "exec"), scope)
    function.__code__ = scope["make"](*cells).__code__
    function.__defaults__ = None
    function.__kwdefaults__ = {"_vram_call": original, "_vram_round": own_round}
    function.__wrapped__ = original  # type: ignore[attr-defined]


def _copy_description(source: FunctionType, target: FunctionType) -> None:
    for name in functools.WRAPPER_ASSIGNMENTS:
        setattr(target, name, getattr(source, name))
    vars(target).update(vars(source))
