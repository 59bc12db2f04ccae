"""Fits a launch to a node: its folder, ports, GPUs, the probe and the emulated driver."""

import functools
import os
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

import pynvml

from harness import injected
from harness.cache import cache_dir
from harness.cluster.fork_servers import ForkServer, ForkServers
from harness.cluster.ports import Ports
from harness.cluster.tree import ProcessTree
from harness.emulator import EmulatedBox
from harness.emulator.stand_ins import SHORTCUTS_VARIABLE
from harness.errors import BadInput
from harness.gpus.inventory import Gpu
from harness.injected.probe import protocol
from harness.injected.probe.origins import VARIABLE as ORIGINS_VARIABLE
from harness.matrix.workload import FREE_PORT
from harness.workloads.launch import SERVER_PORT, Attachment, Cached, Launch, Port, Process, Value

# A case runs on one machine, so nothing in it has reason to look for a route or to call home.
_DEFAULTS = {
    "GLOO_SOCKET_IFNAME": "lo",
    "NCCL_SOCKET_IFNAME": "lo",
    "VLLM_HOST_IP": "127.0.0.1",
    "SGLANG_HOST_IP": "127.0.0.1",
    "VLLM_NO_USAGE_STATS": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    # A killed process loses what it had buffered.
    "PYTHONUNBUFFERED": "1",
    "PYTHONFAULTHANDLER": "1",
}


def workload_environ() -> dict[str, str]:
    """This process's variables less Ray's, since a workload may start a Ray of its own."""
    return {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}


def link_site(folder: Path) -> Path:
    """A PYTHONPATH entry with only our in-workload code, under names that shadow nothing."""
    package = Path(injected.__file__).parent
    folder.mkdir()
    for name, target in {
        "sitecustomize.py": package / "probe" / "sitecustomize.py",
        "vram_probe": package / "probe",
        "vram_engine": package / "engine",
        "vram_scripts": package / "scripts",
        "vram_pynvml.py": Path(pynvml.__file__),
    }.items():
        (folder / name).symlink_to(target)
    return folder


class StagedLaunch:
    UNKNOWN_CALLS = "unknown-calls"

    def __init__(
        self,
        launch: Launch,
        folder: Path,
        site: Path,
        environ: dict[str, str],
        gpus: Sequence[Gpu],
        box: EmulatedBox | None,
        ports: Ports,
        servers: ForkServers | None = None,
    ) -> None:
        self._launch = launch
        self._folder = folder
        self._site = site
        self._gpus = gpus
        self._ports = ports
        for name in ("logs", "events", "hold"):
            (folder / name).mkdir(parents=True)
        for name, content in launch.attachments.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)

        self._env = _DEFAULTS | environ | {k: self._fill(v) for k, v in launch.env.items()}
        self._env["PATH"] = _search_path(launch, environ)
        if box:
            self._env |= box.environment(_interpreter(launch, environ), self._env)
            self._env["VRAM_EMULATOR_REPORT"] = str(folder / self.UNKNOWN_CALLS)
        # On real GPUs every start is a fresh process, as it would be in production.
        self._servers = servers if box and _may_fork(launch, self._env) else None
        self._chosen: dict[str, ForkServer] = {}

    def is_ready(self, process: Process) -> bool:
        """False while a fork server imports for it."""
        server = self._server_for(process)
        return not (server and server.is_importing())

    def start(self, process: Process, lease: Sequence[int]) -> ProcessTree:
        return ProcessTree(
            process.name,
            [self._fill(word) for word in process.argv],
            self._environment(process),
            self._launch.cwd or self._folder,
            self._folder / "logs" / f"{process.name}.log",
            lease,
            self._launch.echo,
            self._server_for(process),
        )

    def _environment(self, process: Process) -> dict[str, str]:
        env = self._env | {name: self._fill(value) for name, value in process.env.items()}
        env |= {
            "CUDA_DEVICE_ORDER": "PCI_BUS_ID",
            "CUDA_VISIBLE_DEVICES": ",".join(gpu.selector for gpu in self._gpus),
            "PYTHONPATH": os.pathsep.join(filter(None, [str(self._site), env.get("PYTHONPATH")])),
            protocol.EVENTS_VARIABLE: str(self._folder / "events"),
            protocol.NAME_VARIABLE: process.name,
            protocol.HOLD_VARIABLE: str(self._folder / "hold"),
        }
        if not process.probed:
            del env[protocol.EVENTS_VARIABLE], env[protocol.HOLD_VARIABLE]
        return env

    def _server_for(self, process: Process) -> ForkServer | None:
        if not (self._servers and process.preload):
            return None
        if process.name not in self._chosen:
            own = (*process.env, "CUDA_VISIBLE_DEVICES", protocol.NAME_VARIABLE)
            env = {k: v for k, v in self._environment(process).items() if k not in own}
            python = self._fill(process.argv[0])
            self._chosen[process.name] = self._servers.get(
                python, process.preload, env, self._folder
            )
        return self._chosen[process.name]

    def _fill(self, value: Value) -> str:
        if isinstance(value, Attachment):
            return str(self._folder / value.path)
        if isinstance(value, Cached):
            return str(cache_dir(value.name))
        if isinstance(value, Port):
            return value.within.replace(FREE_PORT, str(self._ports.named(value.name)))
        return self._fill(Port(SERVER_PORT, value)) if FREE_PORT in value else value


def _may_fork(launch: Launch, env: dict[str, str]) -> bool:
    """Not where the imports depend on a working folder, or are what a bisect watches."""
    special = launch.cwd or launch.echo or ORIGINS_VARIABLE in env
    return not special and env.get(SHORTCUTS_VARIABLE) != "0"


def check_launch(launch: Launch, environ: dict[str, str], box: EmulatedBox | None) -> None:
    """Raises if the folder, the program or a package that the launch needs is missing."""
    if launch.cwd and not launch.cwd.is_dir():
        raise BadInput(f"the workload's cwd, {launch.cwd}, is not a folder")
    python = _interpreter(launch, environ)
    for word in launch.processes[-1].programs:
        _executable(word, launch, environ)
    search = str(launch.env.get("PYTHONPATH") or environ.get("PYTHONPATH", ""))
    if launch.needs and not _can_import(python, launch.needs, search, launch.cwd):
        raise BadInput(
            f"{python} has no {launch.needs}. Add `requires: [{launch.needs}==VERSION]` to the "
            "workload, or pass --python."
        )
    if box:
        box.environment(python, environ)


@functools.cache
def _can_import(python: str, package: str, search: str, cwd: Path | None) -> bool:
    program = "import importlib.util, sys; sys.exit(not importlib.util.find_spec(sys.argv[1]))"
    env = os.environ | {"PYTHONPATH": search}
    return not subprocess.run([python, "-c", program, package], env=env, cwd=cwd or "/").returncode


def _search_path(launch: Launch, environ: dict[str, str]) -> str:
    inherited = str(launch.env.get("PATH") or environ.get("PATH", os.defpath))
    folders = [inherited, os.path.dirname(launch.python)]
    return os.pathsep.join(folders[::-1] if launch.activate else folders)


def _executable(word: str, launch: Launch, environ: dict[str, str]) -> str:
    path = os.path.join(launch.cwd or "", word) if os.sep in word else word
    program = shutil.which(path, path=_search_path(launch, environ))
    if program is None:
        hint = f" For a script, put python first: python {word}" if word.endswith(".py") else ""
        raise BadInput(f"cannot run {word!r}: there is no such executable.{hint}")
    return program


def _interpreter(launch: Launch, environ: dict[str, str]) -> str:
    """The Python that will load torch: the emulator is built against its CUDA headers."""
    last = launch.processes[-1]
    program = _executable(str((last.programs or last.argv)[0]), launch, environ)
    with open(program, "rb") as file:
        head = file.readline(512)
    for candidate in (program, os.fsdecode(head[2:]).strip() if head[:2] == b"#!" else ""):
        if os.path.basename(candidate).startswith("python") and os.path.isfile(candidate):
            return candidate
    return launch.python
