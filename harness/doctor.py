"""Finds out what this machine can run, by trying. A check that breaks is one more finding."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

import psutil

import vram_harness
from harness.cache import cache_dir
from harness.cluster.leases import Lease, machine_lock_dir
from harness.errors import HarnessError, MachineFault
from harness.gpus.choice import real_nvml
from harness.gpus.inventory import Gpu, Inventory
from harness.matrix import Case
from harness.packages.environments import environments
from harness.results.folder import RunFolder
from harness.run.runner import Runner
from harness.run.session import DEFAULT_BOX, Options, open_session
from harness.units import GiB, MiB, format_size
from harness.workloads.checkout import Checkout
from harness.workloads.planner import Planner

CheckStatus = Literal["ok", "note", "warn", "fail"]

_PATIENCE_SECONDS = 120
_ONE_TENSOR = "import torch; torch.ones(1 << 20, device=0); torch.cuda.synchronize()"
_START_RAY = "from harness.cluster.ray_start import private_cluster\nwith private_cluster(1): pass"
#: Runs in the workload's interpreter, and does not import torch, which is slow and may crash.
_DESCRIBE = """
import importlib.metadata, importlib.util, json, os, platform, runpy
found = {"python": platform.python_version()}
if (spec := importlib.util.find_spec("torch")) and spec.origin:
    build = runpy.run_path(os.path.join(os.path.dirname(spec.origin), "version.py"))
    found.update(torch=build["__version__"], cuda=build.get("cuda"))
for name in ("vllm", "sglang"):
    found[name] = next((d.version for d in importlib.metadata.distributions(name=name)), None)
print(json.dumps(found))
"""


@dataclass(frozen=True)
class Check:
    name: str
    status: CheckStatus
    detail: str
    fix: str | None = None


@dataclass(frozen=True)
class Ability:
    #: None if it was not tried.
    works: bool | None
    reason: str | None = None


@dataclass
class Diagnosis:
    checks: list[Check] = field(default_factory=list)
    #: By `real`, `emulated`, `run` and `requires`.
    abilities: dict[str, Ability] = field(default_factory=dict)
    #: The GPUs that a command with the same options would use.
    mode: Literal["real", "emulated"] = "real"

    @property
    def ok(self) -> bool:
        return bool(self.abilities[self.mode].works)


class Doctor:
    def __init__(self, options: Options, python: str | None, tell: Callable[[Check], None]) -> None:
        self._options = options
        self._choice = options.choice()
        self._python = python or sys.executable
        self._tell = tell
        self._found = Diagnosis()
        self._no_driver = False
        self._driver_cuda: int | None = None
        self._gpus: Sequence[Gpu] = ()
        self._dirty = 0

    def examine(self) -> Diagnosis:
        found, options = self._found, self._options
        driver = self._check("driver", self._driver)
        if options.emulate or (self._no_driver and self._choice.box):
            found.mode = "emulated"
        torch = self._check("python", self._interpreter)
        cache = self._check("cache", _cache)
        locks = self._check("locks", _locks)
        for name, check in (("host memory", _host_memory), ("/dev/shm", _shm), ("git", _git)):
            self._check(name, check)

        if not (obstacle := _first_failure(driver, torch, locks)) and options.emulate:
            real = Ability(None, "--emulate leaves the real GPUs alone")
        else:
            real = obstacle or self._check("real launch", self._real_launch)
        if options.real:
            emulated = Ability(None, "--real forbids emulation")
        else:
            compiler = self._check("compiler", _compiler)
            box = Options(options.emulate or DEFAULT_BOX)
            obstacle = _first_failure(torch, cache)
            emulated = obstacle or self._check("emulator", lambda: self._launch("emulator", box))
            if not emulated.works:  # Once the driver is built and cached, it needs no compiler.
                emulated = _first_failure(torch, cache, compiler) or emulated
        found.abilities = {"real": real, "emulated": emulated}

        ray, uv = self._check("ray", _ray), self._check("uv", _uv)
        all_dirty = found.mode == "real" and 0 < self._dirty == len(self._gpus)
        clean = Ability(False, "every GPU is dirty") if all_dirty else Ability(True)
        found.abilities["run"] = _first_failure(found.abilities[found.mode], ray, clean) or ray
        found.abilities["requires"] = _first_failure(uv, cache) or uv
        return found

    def _check(self, name: str, examine: Callable[[], Iterator[Check]]) -> Ability:
        checks = []
        try:
            with _deadline():
                for check in examine():
                    checks.append(check)
        except HarnessError as error:  # Its message has the fix.
            checks.append(Check(name, "fail", str(error)))
        except Exception as error:
            checks.append(Check(name, "fail", f"{type(error).__name__}: {error}"))
        for check in checks:
            self._found.checks.append(check)
            self._tell(check)
        if name == "driver" and self._no_driver:
            return Ability(False, checks[0].detail)
        failed = next((check for check in checks if check.status == "fail"), None)
        return Ability(False, failed.detail.partition("\n")[0]) if failed else Ability(True)

    def _driver(self) -> Iterator[Check]:
        if (nvml := real_nvml()) is None:
            self._no_driver = True
            if self._choice.box:
                yield Check("driver", "note", "no NVIDIA driver is installed")
            else:
                detail = f"no NVIDIA driver is installed, and {self._choice.reason}"
                fix = "Install the driver, or start the container with `--gpus all`."
                yield Check("driver", "fail", detail, fix)
            return
        cuda = self._driver_cuda = nvml.nvmlSystemGetCudaDriverVersion()
        version = nvml.nvmlSystemGetDriverVersion()
        yield Check("driver", "ok", f"{version}, for CUDA {cuda // 1000}.{cuda % 1000 // 10}")
        inventory = Inventory(nvml, False, os.environ.get("CUDA_VISIBLE_DEVICES"))
        self._gpus = inventory.machine.gpus
        for why in inventory.machine.left_out:
            yield Check("GPU", "warn", why)
        for gpu in self._gpus:
            name, detail = f"GPU {gpu.selector}", f"{gpu.name}, {format_size(gpu.total)}"
            if (used := inventory.used(gpu)) > gpu.small_use:
                self._dirty += 1
                detail += f"; dirty: {format_size(used)} is held by {inventory.holders(gpu)}"
                fix = "End that job, or leave this GPU out of CUDA_VISIBLE_DEVICES."
                yield Check(name, "warn", detail, fix)
            else:
                yield Check(name, "ok", detail)

    def _interpreter(self) -> Iterator[Check]:
        if not (path := shutil.which(os.path.expanduser(self._python))):
            raise MachineFault(f"there is no Python interpreter at {self._python}; check --python")
        self._python = path = os.path.abspath(path)
        try:
            found = json.loads(_output(path, "-c", _DESCRIBE, cwd="/").rpartition("\n")[2])
        except ValueError:
            raise MachineFault(f"{path} is not a Python interpreter; check --python") from None
        yield Check("python", "ok", f"{found['python']} at {path}")
        install = "Install a CUDA build there (`pip install torch`), or pass --python."
        if "torch" not in found:
            yield Check("torch", "fail", f"{path} has no PyTorch", install)
        elif not found["cuda"]:
            yield Check("torch", "fail", f"PyTorch {found['torch']} is built without CUDA", install)
        else:
            detail = f"{found['torch']}, for CUDA {found['cuda']}"
            # Any driver of the same major version will do. For the rest, the launch decides.
            if self._driver_cuda and int(found["cuda"].split(".")[0]) > self._driver_cuda // 1000:
                fix = f"Upgrade the driver, or use a build for CUDA {self._driver_cuda // 1000}."
                yield Check("torch", "warn", f"{detail}, which is newer than the driver", fix)
            else:
                yield Check("torch", "ok", detail)
        for name in ("vllm", "sglang"):
            absent = f"not installed; `kind: {name}` needs `requires` or another --python"
            yield Check(name, "ok" if found[name] else "note", found[name] or absent)

    def _real_launch(self) -> Iterator[Check]:
        lease = Lease(machine_lock_dir(), [gpu.uuid for gpu in self._gpus], 1)
        try:
            available = lease.wait(2)
        finally:
            lease.release()
        if available:
            yield from self._launch("real launch", Options(real=True, dirty_wait=None))
        else:
            detail = "not tried: other runs hold the GPUs' leases, and a new one would queue"
            yield Check("real launch", "warn", detail)

    def _launch(self, name: str, options: Options) -> Iterator[Check]:
        with tempfile.TemporaryDirectory() as scratch, open_session(options) as session:
            planner = Planner(Checkout.around(Path(scratch)), self._python)
            case = Case.for_command([self._python, "-c", _ONE_TENSOR], 1, Path(scratch))
            session.check_workloads([case], planner)
            folder = RunFolder.create(Path(scratch, "run"), "doctor", session.box, session.emulated)
            assert session.local
            [result] = Runner(session.local, folder, planner).run([case])
        if result.status != "pass" or not result.metrics.peak_allocated_bytes:
            cause = result.failure.message if result.failure else " ".join(result.notes)
            gpus = ["--emulate", options.emulate] if options.emulate else ["--real"]
            command = [self._python, "-c", _ONE_TENSOR]
            again = shlex.join(["vram-harness", "record", *gpus, "--", *command])
            detail = f"one tensor could not be measured: {cause or result.status}"
            yield Check(name, "fail", detail, f"For the whole output, run: {again}")
            return
        cost = format_size(result.metrics.non_torch_bytes or 0)
        yield Check(name, "ok", f"measured one tensor on {session.box}; starting CUDA took {cost}")
        if result.ranks[0].whole_device:
            detail = "NVML hides them, so figures are the whole device's growth"
            fix = "Keep other jobs off the GPUs, or start the container with `--pid=host`."
            yield Check("process ids", "warn", detail, fix)


def _first_failure(*abilities: Ability) -> Ability | None:
    return next((ability for ability in abilities if not ability.works), None)


@contextmanager
def _deadline() -> Iterator[None]:
    def give_up(*_: object) -> None:
        raise MachineFault(f"no answer in {_PATIENCE_SECONDS} s")

    before = signal.signal(signal.SIGALRM, give_up)
    signal.alarm(_PATIENCE_SECONDS)
    try:
        yield
    finally:
        signal.alarm(0)
        signal.signal(signal.SIGALRM, before)


def _output(*argv: str, cwd: str | None = None) -> str:
    done = subprocess.run(
        argv, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
    )
    if done.returncode:
        last_line = done.stderr.strip().rpartition("\n")[2]
        raise MachineFault(last_line or f"{argv[0]} failed with status {done.returncode}")
    return done.stdout.strip()


def _enough(name: str, detail: str, size: int, least: int, fix: str) -> Check:
    return Check(name, "ok", detail) if size >= least else Check(name, "warn", detail, fix)


def _cache() -> Iterator[Check]:
    folder = cache_dir()
    fix = "Set VRAM_HARNESS_CACHE to a writable folder with 10 GiB for each vLLM environment."
    if not os.access(folder, os.W_OK):
        yield Check("cache", "fail", f"{folder} is not writable", fix)
        return
    free = shutil.disk_usage(folder).free
    yield _enough("cache", f"{format_size(free)} free in {folder}", free, 10 * GiB, fix)


def _locks() -> Iterator[Check]:
    Lease(machine_lock_dir(), [], 1).release()
    yield Check("locks", "ok", str(machine_lock_dir()))


def _host_memory() -> Iterator[Check]:
    size = psutil.virtual_memory().available
    # A container's limit, under cgroup v2 and v1.
    for limit in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            size = min(size, int(Path("/sys/fs/cgroup", limit).read_text()))
    fix = "Allow about 4 GiB for each rank of vLLM, and 1 GiB for each of the reference engine."
    yield _enough("host memory", f"{format_size(size)} available", size, 4 * GiB, fix)


def _shm() -> Iterator[Check]:
    free = shutil.disk_usage("/dev/shm").free if os.access("/dev/shm", os.W_OK) else 0
    fix = "NCCL and vLLM's workers share memory there. Start the container with `--shm-size=4g`."
    yield _enough("/dev/shm", f"{format_size(free)} free", free, 512 * MiB, fix)


def _git() -> Iterator[Check]:
    if shutil.which("git"):
        yield Check("git", "ok", _output("git", "--version").removeprefix("git version "))
    else:
        yield Check("git", "warn", "not installed", "`bisect commits` needs it: apt install git")


def _compiler() -> Iterator[Check]:
    compiler = shlex.split(os.environ.get("CC") or "cc")
    if missing := [tool for tool in (compiler[0], "nm") if not shutil.which(tool)]:
        fix = "Install gcc and binutils (`apt install build-essential`), or set CC."
        yield Check("compiler", "fail", f"`{missing[0]}` was not found", fix)
    else:
        yield Check("compiler", "ok", _output(*compiler, "--version").partition("\n")[0])


def _ray() -> Iterator[Check]:
    if not find_spec("ray"):
        fix = "pip install ray. `record` and `calibrate` work without it."
        yield Check("ray", "fail", "Ray is not installed", fix)
        return
    # In another process, because Ray ends the one that it cannot connect.
    _output(*vram_harness.python(_START_RAY))
    yield Check("ray", "ok", "started and stopped a private cluster")


def _uv() -> Iterator[Check]:
    try:
        from uv import find_uv_bin
    except ImportError:
        yield Check("uv", "fail", "uv is not installed", "pip install uv")
        return
    yield Check("uv", "ok", _output(find_uv_bin(), "--version").removeprefix("uv "))
    cached = "; ".join(" ".join(each.requires) for each in environments())
    yield Check("environments", "ok" if cached else "note", cached or "none is cached yet")
