"""An emulated machine: a folder of shared state, and the ways into it."""

import ctypes
import importlib.util
import re
import shutil
import sys
import tempfile
import uuid
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType

from filelock import FileLock

from harness.cache import cache_dir
from harness.emulator import build, toolkit
from harness.emulator.ledger import LEDGER_BYTES, Ledger
from harness.emulator.spec import BoxSpec
from harness.emulator.wheels import find_wheels
from harness.errors import BadInput, MachineFault

_STARTUP = Path(__file__).with_name("startup")
#: Emulated autotuning picks at random, so nothing that it compiles may reach a real GPU.
_CACHES = {
    "TRITON_CACHE_DIR": "triton",
    "TORCHINDUCTOR_CACHE_DIR": "inductor",
    "VLLM_CACHE_ROOT": "vllm",
    "DG_JIT_CACHE_DIR": "deep_gemm",
    "FLASHINFER_AUTOTUNE_CACHE_DIR": "flashinfer_autotune",
    "SGLANG_CACHE_DIR": "sglang",
    "SGLANG_DG_CACHE_DIR": "sglang_deep_gemm",
}
#: Set unless the user did. FlashInfer's sampler is compiled with nvcc at start-up.
ENGINE_VARIABLES = {"VLLM_USE_FLASHINFER_SAMPLER": "0"}


class EmulatedBox:
    """Creates the box in `folder`, or attaches to the one that another process made there."""

    def __init__(self, spec: BoxSpec, folder: Path) -> None:
        self.spec = spec
        self.folder = folder.absolute()
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with FileLock(self.folder / "lock"):
                lines = self._create_or_read()
        except OSError as error:
            raise MachineFault(f"cannot set up an emulated box in {folder}: {error}") from error
        #: In the box's order, which is CUDA's.
        self.uuids = tuple(line.split()[1] for line in lines if line.startswith("gpu "))
        if len(self.uuids) != spec.count or lines[spec.count :] != _settings(spec):
            raise BadInput(f"{folder} holds an emulated box other than {spec}; use another folder")

    def _create_or_read(self) -> list[str]:
        settings = self.folder / "settings"
        if not settings.exists():
            (self.folder / "ledger").write_bytes(bytes(LEDGER_BYTES))
            kind = "MIG" if self.spec.profile.nvml.mig else "GPU"
            gpus = [f"gpu {kind}-{uuid.uuid4()}" for _ in range(self.spec.count)]
            draft = settings.with_suffix(".new")
            draft.write_text("\n".join([*gpus, *_settings(self.spec), ""]), encoding="utf-8")
            draft.rename(settings)
        return settings.read_text(encoding="utf-8").splitlines()

    def ledger(self) -> Ledger:
        return Ledger(self.folder / "ledger")

    def lose(self, gpu: int) -> None:
        """Have a GPU fall off the bus, for NVML at once and for CUDA in new processes."""
        (self.folder / f"lost-{gpu}").touch()

    def nvml(self) -> ModuleType:
        """A private, initialised instance of `pynvml` that sees this box and nothing else."""
        original = build.standalone_nvml()
        # The loader maps a file only once, so each box needs a copy. It stays mapped when deleted.
        with tempfile.TemporaryDirectory(dir=original.parent) as scratch:
            library = ctypes.CDLL(str(shutil.copy(original, Path(scratch, f"{uuid.uuid4()}.so"))))
        library.emu_nvml_attach.restype = ctypes.c_bool
        if not library.emu_nvml_attach(bytes(self.folder)):
            raise MachineFault(f"the emulated box in {self.folder} is gone or damaged; run again")

        name = f"pynvml_{uuid.uuid4().hex}"
        spec = importlib.util.spec_from_file_location(name, build.pynvml_source())
        assert spec and spec.loader
        # pynvml adds its error classes to whatever module sys.modules has under its name.
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        vars(module)["nvmlLib"] = library
        module.nvmlInit()
        return module

    def environment(self, python: str, base: Mapping[str, str]) -> dict[str, str]:
        """The variables to add to `base`, so that `python` and its children see this box."""
        wheels = find_wheels(python, base)
        libraries = build.libraries(wheels)
        variables = {
            "VRAM_EMULATOR_BOX": str(self.folder),
            "TRITON_LIBCUDA_PATH": str(libraries),
            # On Hopper PyTorch would pick cuDNN's attention, whose workspace is not known.
            "TORCH_CUDNN_SDPA_DEPRIORITIZED": "1",
            # Kernels that will never run are not worth fetching.
            "FLASHINFER_NO_DOWNLOAD": base.get("FLASHINFER_NO_DOWNLOAD", "1"),
            # Its other norms are CuTe DSL kernels, which have NVIDIA's runtime linked in.
            "FLASHINFER_USE_CUDA_NORM": base.get("FLASHINFER_USE_CUDA_NORM", "1"),
            **{name: base.get(name, value) for name, value in ENGINE_VARIABLES.items()},
            **toolkit.environment(wheels, base),
        }
        paths = base.get("PYTHONPATH", "").split(":") if base.get("PYTHONPATH") else []
        variables["PYTHONPATH"] = ":".join(dict.fromkeys([str(_STARTUP), *paths]))
        card = re.sub(r"\W+", "-", self.spec.profile.device_name)
        for name, tool in _CACHES.items():
            # A cache that the user chose stays theirs, but gets a compartment.
            chosen = base.get(name)
            own = Path(chosen, "emulated") if chosen else cache_dir("emulated-caches", tool)
            variables[name] = str(own / card)

        preload = str(libraries / build.PRELOAD)
        if " " in preload:
            # LD_PRELOAD splits at spaces and has no quoting; the search path does not.
            preload = build.PRELOAD
        # A library that is preloaded before ours, as torch_memory_saver is, looks for the driver.
        search_path = [str(libraries), base.get("LD_LIBRARY_PATH")]
        variables["LD_LIBRARY_PATH"] = ":".join(filter(None, search_path))
        theirs = re.findall(r"[^ :]+", base.get("LD_PRELOAD", ""))
        # Theirs go first: sanitizers and allocators insist on it.
        kept = [entry for entry in theirs if Path(entry).name != build.PRELOAD]
        variables["LD_PRELOAD"] = ":".join([*kept, preload])
        return variables


def _settings(spec: BoxSpec) -> list[str]:
    """The lines that native/box/settings.c reads."""
    constants = spec.profile.constants()
    major, _, minor = constants.pop("driver.cuda").partition(".")
    return [
        f"device_name {spec.profile.device_name}",
        f"driver_version {constants.pop('driver.version')}",
        f"driver_cuda {int(major) * 1000 + int(minor or 0) * 10}",
        *(f"{key.replace('.', '_')} {_number(value)}" for key, value in constants.items()),
    ]


def _number(value: int | tuple[int, ...] | None) -> int:
    """A list of GPUs is a bit mask."""
    return sum({1 << gpu for gpu in value}) if isinstance(value, tuple) else int(value or 0)
