"""plotly.js, less the kinds of chart that no page draws.

The `plotly` package ships only the full build, three quarters of which is maps and WebGL. That
build is esbuild's: a list of modules, each of which runs when it is first required. So a module
that neither the core nor the bar chart can reach never runs, and can be left out.
"""

import functools
import re
from importlib.resources import files
from itertools import pairwise

_NAME = r"[\w$]+"
#: esbuild's helpers that put a module off until it is required. They come first.
_WRAPPER = re.compile(rf"({_NAME})=\([\w,]+\)=>\(\)=>")
#: `var NAME=WRAPPER((exports,module)=>{` starts a CommonJS module.
_MODULE = re.compile(rf"var ({_NAME})=({_NAME})\((?:\({_NAME},{_NAME}\)|{_NAME})=>\{{")
#: An ES module's declarations are hoisted, so it stays or goes with the module before it.
_ES_MODULE = re.compile(rf"[ ,]({_NAME})=({_NAME})\(\(\)=>\{{")
_REQUIRE = re.compile(rf"(?<![\w$.])({_NAME})\(\)")
#: The last module registers every kind of chart but scatter, which is in the core.
_REGISTER = re.compile(rf"(?<=\.register\(\[)(?:{_NAME}\(\),?)+")


@functools.cache
def plotly() -> str:
    """The script, with its licence notices."""
    # plotly.offline.get_plotlyjs() reads the same file, but imports IPython if it can.
    return trimmed((files("plotly") / "package_data" / "plotly.min.js").read_text(encoding="utf-8"))


def trimmed(source: str) -> str:
    """A full build of plotly.js, cut down to scatter and bar charts."""
    found = list(_MODULE.finditer(source))
    wrappers = _WRAPPER.findall(source, 0, found[0].start())
    starts = [match for match in found if match[2] in wrappers]
    modules = {a[1]: source[a.start() : b.start()] for a, b in pairwise(starts)}
    homes = {name: name for name in modules} | {
        inner: name
        for name, text in modules.items()
        for inner, wrapper in _ES_MODULE.findall(text)
        if wrapper in wrappers
    }

    [bar] = (name for name, text in modules.items() if 'moduleType:"trace",name:"bar",' in text)
    entry = _REGISTER.sub(f"{bar}()", source[starts[-1].start() :])
    needed: set[str] = set()
    unread = [entry]
    while unread:
        required = {homes[name] for name in _REQUIRE.findall(unread.pop()) if name in homes}
        unread += (modules[name] for name in required - needed)
        needed |= required
    kept = (text for name, text in modules.items() if name in needed)
    return "".join([source[: starts[0].start()], *kept, entry])
