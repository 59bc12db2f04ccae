"""The names and types of a checkpoint's tensors, which tell an engine what was quantized."""

import functools
import json
import struct
from pathlib import Path

from harness.errors import BadInput
from harness.units import MiB

#: A weight file in which every tensor is empty.
HEADERS = "model.safetensors"
_LENGTH = struct.Struct("<Q")
#: The format's own limit. A pointer file of Git LFS reads as far more.
_LONGEST_HEADER = 100 * MiB


def folder_dtypes(folder: Path) -> dict[str, str]:
    """By tensor, from the headers of the weight files. It is empty unless all can be read."""
    dtypes: dict[str, str] = {}
    for path in sorted(folder.glob("*.safetensors")):
        try:
            with path.open("rb") as file:
                [length] = _LENGTH.unpack(file.read(_LENGTH.size))
                header = json.loads(file.read(length if length < _LONGEST_HEADER else 0))
            header.pop("__metadata__", None)
            dtypes |= {name: tensor["dtype"] for name, tensor in header.items()}
        except OSError as error:
            raise BadInput(f"cannot read {path}: {error.strerror}") from error
        except (struct.error, ValueError, LookupError, TypeError, AttributeError):
            return {}
    return dtypes


@functools.cache
def hub_dtypes(name: str, revision: str | None) -> dict[str, str]:
    """The same from the hub, which sends the headers alone. It is empty if they cannot be had."""
    from huggingface_hub import get_safetensors_metadata

    try:
        files = get_safetensors_metadata(name, revision=revision).files_metadata.values()
    except Exception:  # The class depends on its HTTP library. The result says what was assumed.
        return {}
    return {name: tensor.dtype for file in files for name, tensor in file.tensors.items()}


def header_file(dtypes: dict[str, str]) -> bytes:
    """A valid safetensors file with these tensors, and no data."""
    empty = {"shape": [0], "data_offsets": [0, 0]}
    header = json.dumps({name: {"dtype": dtype, **empty} for name, dtype in dtypes.items()})
    return _LENGTH.pack(len(header)) + header.encode()
