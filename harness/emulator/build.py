"""Compiles the emulated libraries on first use, against the workload's own CUDA headers."""

import functools
import hashlib
import importlib.util
import os
import platform
import re
import shlex
import shutil
import subprocess
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from harness.cache import cache_dir
from harness.emulator import calls
from harness.emulator.wheels import Wheels
from harness.errors import MachineFault

#: An empty library that needs all the others, so that LD_PRELOAD has one entry. Once they are
#: loaded under NVIDIA's sonames, both the linker and dlopen take them for the real ones.
PRELOAD = "libvram-emulator.so"

_NATIVE = Path(__file__).with_name("native")
#: The last is for PyTorch's host allocator, in native/cuda/host.c.
_EXPORTED = "cu*; __cuda*; nccl*; nvml*; emu_*; _ZN3c10*;"
_FLAGS = ("-std=gnu11", "-D_GNU_SOURCE", "-O1", "-fPIC", "-pthread", "-Wall", "-Wextra", "-Werror")


@dataclass(frozen=True)
class _Library:
    #: Its folder in native/, and its section in calls.yaml.
    name: str
    soname: str
    exported: Callable[[], Sequence[str]]
    #: Whether callers ask for symbols under a version, which is then the soname.
    versioned: bool = False
    needs: tuple[str, ...] = ()

    @property
    def file(self) -> str:
        # vLLM looks for "libcudart" among the mapped files, and must find ours. PyTorch looks for
        # "libcudart.so", and would then load NVIDIA's next to it.
        return f"{self.soname.partition('.so')[0]}-emulated.so"


def libraries(wheels: Wheels) -> Path:
    """The folder that holds PRELOAD and the libraries for these wheels."""
    files = (wheels.cudart, wheels.cublas, wheels.cublas_lt, wheels.nccl)
    # By content, not by path: environments on the same wheels share one build.
    sizes = [file.stat().st_size for file in (*files, wheels.headers / "cuda.h")]
    cudnn = wheels.cudnn and (_cudnn_headers(wheels.cudnn) / "cudnn_version.h").read_bytes()
    identity = (sizes, wheels.nccl_version, wheels.vendored_cudarts, cudnn)
    return cached_build(f"cuda{wheels.cuda_major}", identity, lambda out: _build_all(wheels, out))


def standalone_nvml() -> Path:
    """NVML under a soname of its own, so that it never stands in for a real one."""
    library = _Library("nvml", "libvram-nvml.so", _nvml_names)
    return cached_build("nvml", [], lambda out: _build([library], [], out)) / library.file


def cached_build(name: str, identity: object, make: Callable[[Path], None]) -> Path:
    """The folder that `make` filled, now or for an earlier caller with the same identity."""
    key = repr((identity, _sources_digest(), platform.machine(), platform.libc_ver()))
    folder = cache_dir("emulator") / f"{name}-{hashlib.sha256(key.encode()).hexdigest()[:16]}"
    if re.search("[:;]", str(folder)):
        raise MachineFault(
            f"libraries cannot be preloaded from {folder.parent}. "
            "Set VRAM_HARNESS_CACHE to a folder without ':' or ';' in its path."
        )
    if folder.exists():
        return folder
    draft = folder.with_suffix(".new")
    try:
        with FileLock(folder.with_suffix(".lock")):
            if not folder.exists():
                shutil.rmtree(draft, ignore_errors=True)
                draft.mkdir()
                make(draft)
                draft.rename(folder)
    except OSError as error:
        raise MachineFault(f"cannot build the emulated driver in {draft}: {error}") from error
    return folder


@functools.cache
def _sources_digest() -> str:
    files = [*sorted(_NATIVE.glob("*/*.[ch]")), calls.TABLE, Path(calls.__file__), Path(__file__)]
    return hashlib.sha256(
        b"".join(file.read_bytes() for file in [*files, pynvml_source()])
    ).hexdigest()


def _build_all(wheels: Wheels, out: Path) -> None:
    def twin(name: str, real: Path, *needs: str, versioned: bool = True) -> _Library:
        return _Library(name, real.name, lambda: _exports(real), versioned, ("cuda", *needs))

    parts = [
        _Library("cuda", "libcuda.so.1", lambda: _driver_names(wheels.headers)),
        twin("cudart", wheels.cudart),
        twin("cublasLt", wheels.cublas_lt),
        twin("cublas", wheels.cublas, "cublasLt"),
        twin("nccl", wheels.nccl, versioned=False),
        _Library("nvml", "libnvidia-ml.so.1", _nvml_names),
    ]
    flags = ["-isystem", str(wheels.headers), "-idirafter", str(wheels.compiler_headers)]
    flags += [f"-DCUBLAS_VERSION={wheels.cublas_version}", f"-DNCCL_VERSION={wheels.nccl_version}"]
    if wheels.cudnn:
        parts.append(twin("cudnn", wheels.cudnn))
        flags += ["-isystem", str(_cudnn_headers(wheels.cudnn))]
    _build(parts, flags, out)
    (out / "libcuda.so").symlink_to("libcuda.so.1")  # for Triton's launchers to link against
    # Whoever looks for the runtime among the mapped files would find a wheel's own copy. An empty
    # library under the copy's soname keeps it out, and its users bind to ours.
    (out / "version").write_text(f"{wheels.cudart.name} {{ local: *; }};")
    for soname in wheels.vendored_cudarts:
        _link(out, soname, soname, [wheels.cudart.name, "-Wl,--version-script=version"])
    _link(out, PRELOAD, PRELOAD, [*(part.file for part in parts), *wheels.vendored_cudarts])


def _cudnn_headers(library: Path) -> Path:
    return library.parent.with_name("include")


def _build(parts: Sequence[_Library], flags: Sequence[str], out: Path) -> None:
    def compile_one(source: Path) -> str:
        target = f"{source.parent.name}-{source.stem}.o"
        _cc(out, *_FLAGS, *flags, "-c", str(source), "-o", target)
        return target

    def compile_stubs(part: _Library) -> list[str]:
        stubs = calls.write_stubs(part.name, part.exported())
        (out / f"{part.name}.c").write_text(stubs.source)
        _cc(out, "-fPIC", "-c", f"{part.name}.c")
        return [f"{part.name}.o", *(f"-Wl,--defsym={a}={b}" for a, b in stubs.aliases.items())]

    def sources(part: _Library) -> list[Path]:
        # The two libraries that read the box each get a private copy of that code.
        folders = [part.name, "box"] if part.name in ("cuda", "nvml") else [part.name]
        return [file for folder in folders for file in sorted((_NATIVE / folder).glob("*.c"))]

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        stubs = pool.map(compile_stubs, parts)
        unique = sorted({source for part in parts for source in sources(part)})
        objects = dict(zip(unique, pool.map(compile_one, unique), strict=True))
    files = {part.name: part.file for part in parts}
    for part, stub_arguments in zip(parts, stubs, strict=True):
        version = part.soname if part.versioned else ""
        script = f"{version} {{ global: {_EXPORTED} local: *; }};"
        (out / "exports").write_text(script)
        inputs = [objects[source] for source in sources(part)] + [files[n] for n in part.needs]
        _link(
            out, part.file, part.soname, [*stub_arguments, *inputs, "-Wl,--version-script=exports"]
        )
        (out / part.soname).symlink_to(part.file)
    for leftover in [*out.glob("*.[co]"), out / "exports"]:
        leftover.unlink()


def _link(out: Path, file: str, soname: str, inputs: Sequence[str]) -> None:
    # An RPATH, unlike a RUNPATH, wins over a toolkit on LD_LIBRARY_PATH.
    options = f"-Wl,-soname,{soname},-Bsymbolic,--no-as-needed,--disable-new-dtags,-rpath,$ORIGIN"
    _cc(out, "-shared", "-pthread", options, *inputs, "-ldl", "-Wl,-z,defs", "-o", file)


def _cc(folder: Path, *arguments: str) -> None:
    _run([*shlex.split(os.environ.get("CC") or "cc"), *arguments], folder)


def _run(command: Sequence[str], folder: Path | None = None) -> str:
    try:
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    except FileNotFoundError:
        raise MachineFault(
            f"emulating a GPU needs a C compiler and binutils, and `{command[0]}` was not found. "
            "Install them (`apt install build-essential`, `dnf install gcc`), or set CC."
        ) from None
    if done.returncode:
        raise MachineFault(f"`{command[0]}` could not build the emulated driver:\n{done.stderr}")
    return done.stdout


def _exports(library: Path) -> list[str]:
    listing = _run(["nm", "--dynamic", "--defined-only", str(library)])
    return re.findall(r" [TW] ((?:cu|__cuda|nccl)\w+)", listing)


def _driver_names(headers: Path) -> list[str]:
    """There is no real libcuda to ask, so these come from its header."""
    text = (headers / "cuda.h").read_text(errors="replace")
    declared = re.findall(r"CUDAAPI\s+(cu\w+)\s*\(", text)
    renamed = re.findall(r"#define\s+cu\w+\s+(?:__CUDA_API_PT..\()?(cu\w+)", text)
    per_thread = re.findall(r"__CUDA_API_(PT..)\((cu\w+)\)", text)
    return [*declared, *renamed, *(f"{name}_{form.lower()}" for form, name in per_thread)]


def pynvml_source() -> Path:
    spec = importlib.util.find_spec("pynvml")
    assert spec and spec.origin
    return Path(spec.origin)


def _nvml_names() -> list[str]:
    return re.findall(r'_nvmlGetFunctionPointer\("(\w+)"\)', pynvml_source().read_text())
