"""Finds the CUDA headers and libraries that came with an interpreter's PyTorch."""

import functools
import json
import re
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from harness.errors import BadInput

#: What decides which interpreter runs, and where it finds packages.
_SEARCH_VARIABLES = ("PATH", "HOME", "LD_LIBRARY_PATH", "PYTHONHOME", "PYTHONPATH")
_SEARCH_VARIABLES_OF_USER_SITE = ("PYTHONNOUSERSITE", "PYTHONUSERBASE")
_ASK_FOR_PATH = "import json, sys; print(); print(json.dumps(sys.path[1:]))"
_INSTALL = "install a CUDA build of PyTorch from PyPI there (`pip install torch`); it needs no GPU"


@dataclass(frozen=True)
class Wheels:
    cuda_major: int
    #: Holds cuda.h and cuda_runtime_api.h.
    headers: Path
    #: Holds crt/, which those include, but which only Triton ships.
    compiler_headers: Path
    cudart: Path
    cublas: Path
    cublas_lt: Path
    nccl: Path
    #: The sonames of copies of the runtime that other wheels, such as torchvision, bring along.
    vendored_cudarts: tuple[str, ...]
    #: None before cuDNN 9, which came with PyTorch 2.4.
    cudnn: Path | None = None

    @property
    def cuda_version(self) -> str:
        """Such as `13.0`."""
        text = (self.headers / "cuda.h").read_text(errors="replace")
        number = int(re.findall(r"#define CUDA_VERSION +(\d+)", text)[0])
        return f"{number // 1000}.{number % 1000 // 10}"

    @property
    def cublas_version(self) -> int:
        return _version(self.cublas, "cublas_api.h", "CUBLAS_VER_")

    @property
    def nccl_version(self) -> int:
        return _version(self.nccl, "nccl.h", "NCCL_")


def find_wheels(python: str, environment: Mapping[str, str]) -> Wheels:
    """The CUDA libraries that `python`'s PyTorch loads. Raises if they cannot be emulated."""
    names = _SEARCH_VARIABLES + _SEARCH_VARIABLES_OF_USER_SITE
    variables = tuple((name, environment[name]) for name in names if name in environment)
    folders = _search_path(python, variables)

    def find(*patterns: str) -> Path | None:
        found = (path for folder in folders for each in patterns for path in folder.glob(each))
        return next(found, None)

    version_file = find("torch/version.py")
    if not version_file:
        raise BadInput(f"{python} has no PyTorch, which emulation needs: {_INSTALL}")
    cuda = re.search(r"^cuda\b.*= *['\"](\d+)\.", version_file.read_text(), re.M)
    if not cuda:
        raise BadInput(f"the PyTorch of {python} is built without CUDA: {_INSTALL}")
    major = int(cuda[1])
    if major not in (12, 13):
        raise BadInput(
            f"the PyTorch of {python} is built for CUDA {major}, but only CUDA 12 and 13 are "
            "emulated: install a build for one of those"
        )

    def need(package: str, file: str) -> Path:
        # CUDA 12 has a folder per package, CUDA 13 one for all.
        path = find(f"nvidia/cu{major}/{file}", f"nvidia/{package}/{file}")
        if not path:
            raise BadInput(f"the PyTorch of {python} came without NVIDIA's {file}: {_INSTALL}")
        return path

    cudart = need("cuda_runtime", f"lib/libcudart.so.{major}")
    crt = find("triton/backends/nvidia/include/crt", f"nvidia/cu{major}/include/crt")
    if not crt:
        raise BadInput(f"{python} lacks headers that emulation needs: `pip install triton` there")
    copies = (path for folder in folders for path in folder.glob(f"*.libs/libcudart?*.so.{major}*"))
    return Wheels(
        cuda_major=major,
        headers=cudart.parent.with_name("include"),
        compiler_headers=crt.parent,
        cudart=cudart,
        cublas=need("cublas", f"lib/libcublas.so.{major}"),
        cublas_lt=need("cublas", f"lib/libcublasLt.so.{major}"),
        nccl=need("nccl", "lib/libnccl.so.2"),
        vendored_cudarts=tuple(sorted({path.name for path in copies})),
        cudnn=find("nvidia/cudnn/lib/libcudnn.so.9"),
    )


@functools.cache
def _search_path(python: str, variables: tuple[tuple[str, str], ...]) -> tuple[Path, ...]:
    command = [python, "-c", _ASK_FOR_PATH]
    try:
        done = subprocess.run(
            command, env=dict(variables), stdin=subprocess.DEVNULL, capture_output=True, check=True
        )
        return tuple(Path(entry) for entry in json.loads(done.stdout.splitlines()[-1]))
    except OSError as error:
        raise BadInput(f"cannot run {python}: {error.strerror}") from None
    except subprocess.CalledProcessError as error:
        raise BadInput(
            f"{python} fails to start: {error.stderr.decode(errors='replace')}"
        ) from None
    except (ValueError, IndexError):
        raise BadInput(f"{python} is not a Python interpreter") from None


def _version(library: Path, header: str, prefix: str) -> int:
    text = (library.parent.with_name("include") / header).read_text(errors="replace")
    parts = dict(re.findall(rf"#define {prefix}(MAJOR|MINOR|PATCH) +(\d+)", text))
    return int(parts["MAJOR"]) * 10000 + int(parts["MINOR"]) * 100 + int(parts["PATCH"])
