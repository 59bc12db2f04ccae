"""The stand-ins for NVIDIA's programs, and the variables that lead a workload to them."""

import os
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path

from harness.emulator.build import cached_build, pynvml_source
from harness.emulator.wheels import Wheels

#: The stand-in that native/cuda/host.c runs in place of any nvcc. A user may set it to `real`.
NVCC_VARIABLE = "VRAM_EMULATOR_NVCC"

_PROGRAMS = Path(__file__).with_name("programs")


def environment(wheels: Wheels, base: Mapping[str, str]) -> dict[str, str]:
    """The variables to add to `base`."""
    # With -S, neither the probe nor any other hook starts in them.
    search = os.pathsep.join([str(_PROGRAMS.with_name("startup")), str(pynvml_source().parent)])
    python = ["/usr/bin/env", "-u", "PYTHONHOME", f"PYTHONPATH={search}", sys.executable, "-S"]
    commands = {
        "driver/bin/nvidia-smi": [*python, str(_PROGRAMS / "nvidia_smi.py")],
        "cuda/bin/nvcc": [*python, str(_PROGRAMS / "nvcc.py"), wheels.cuda_version],
    }
    folder = cached_build("programs", commands, lambda out: _write_scripts(commands, out))
    first, last = (str((folder / name).parent) for name in commands)
    theirs = [entry for entry in base.get("PATH", os.defpath).split(os.pathsep) if entry != first]
    # A real nvidia-smi would describe other GPUs. A real toolkit keeps its place, for its headers.
    path = os.pathsep.join(dict.fromkeys([first, *theirs, last]))
    real = base.get(NVCC_VARIABLE) == "real"
    return {"PATH": path, NVCC_VARIABLE: "real" if real else f"{last}/nvcc"}


def _write_scripts(commands: Mapping[str, list[str]], out: Path) -> None:
    for name, command in commands.items():
        script = out / name
        script.parent.mkdir(parents=True)
        script.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
        script.chmod(0o755)
