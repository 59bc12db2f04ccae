"""Sorts each library's calls by calls.yaml, and writes the C for those that are not modelled."""

import fnmatch
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import yaml

TABLE = Path(__file__).with_name("calls.yaml")
#: Names the file to which a workload's processes append the unknown calls that they make.
REPORT_VARIABLE = "VRAM_EMULATOR_REPORT"

#: The forms of a call for programs that give each thread its own default stream.
_PER_THREAD = re.compile(r"_pt(sz|ds)$")


@dataclass(frozen=True)
class Stubs:
    source: str
    #: Further names for modelled functions, for the linker to define.
    aliases: dict[str, str]


def unknown_calls(file: Path | str) -> list[str]:
    """The calls named in a report, each once. No file means that there were none."""
    try:
        return sorted(set(Path(file).read_text(errors="replace").split()))
    except FileNotFoundError:
        return []


def write_stubs(library: str, exported: Iterable[str]) -> Stubs:
    """Definitions for all that the real library exports and ours does not model."""
    table = yaml.safe_load(TABLE.read_text())[library]
    modelled = set(table["modelled"].split())
    harmless, launches, refused = (
        re.compile("|".join(map(fnmatch.translate, table.get(kind, "-").split())))
        for kind in ("no_effect", "launches", "refused")
    )
    lines = [
        "void emu_report_unknown(const char *name);",
        "int no_effect(void) { return 0; }",
        f"int refused(void) {{ return {table.get('refusal', 0)}; }}",
    ]
    aliases = {}
    for name in sorted(set(exported)):
        plain = _PER_THREAD.sub("", name)
        unknown = f'int {name}(void) {{ emu_report_unknown("{plain}"); return 0; }}'
        if name in modelled:
            # Ours overrides this, unless it is written for the other major version of CUDA only.
            if library == "cudart":
                lines.append(f"__attribute__((weak)) {unknown}")
        elif plain in modelled:
            aliases[name] = plain
        elif launches.match(plain):
            aliases[name] = "launch_routine"
        elif harmless.match(plain):
            lines.append(f'int {name}(void) __attribute__((alias("no_effect")));')
        elif refused.match(plain):
            lines.append(f'int {name}(void) __attribute__((alias("refused")));')
        else:
            lines.append(unknown)
    return Stubs("\n".join(lines) + "\n", aliases)
