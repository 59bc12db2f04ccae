"""A model's small files: all that an engine reads of it, when the weights are random."""

import functools
import json
import os
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from harness.errors import BadInput, MachineFault
from harness.models.checkpoint import HEADERS, folder_dtypes, header_file, hub_dtypes
from harness.models.sources import local_model, resolve_model
from harness.text import decode
from harness.units import MiB

#: Contents, by the path in the model's folder.
Files = dict[str, bytes]

CONFIG = "config.json"
#: Where the first quantizers kept what is now the config's `quantization_config`.
QUANTIZE_CONFIG = "quantize_config.json"

_DATA = ("*.json", "*.jinja", "*.model", "*.model.v?", "*.tiktoken", "vocab.txt", "merges.txt")
#: An index promises weight files that will not be there.
_UNWANTED = ("*.index.json", "trainer_state.json")
#: The largest tokenizers take about half of this.
_LARGEST = 64 * MiB
#: What a clone without Git LFS has in place of a large file, such as a tokenizer.
_LFS_POINTER = b"version https://git-lfs"
#: Engines look in the weight files for which layers these quantized.
_LISTED_IN_WEIGHTS = ("gptq", "awq", "gptq_marlin", "awq_marlin")


def small_files(name: str, base: Path, code: bool = False, revision: str | None = None) -> Files:
    """Configs, tokenizer and processor, and with `code` the model's Python. Never weights."""
    local = local_model(name, base)
    folder = local or _snapshot(name, base, code, revision)
    # sentence-transformers keeps each later stage's config in a numbered folder.
    paths = sorted([*folder.iterdir(), *folder.glob(f"[0-9]_*/{CONFIG}")])
    files = {str(path.relative_to(folder)): _read(path) for path in paths if _wanted(path, code)}
    files = {name: data for name, data in files.items() if not data.startswith(_LFS_POINTER)}
    if quantization(files).get("quant_method") in _LISTED_IN_WEIGHTS and (
        dtypes := folder_dtypes(folder) if local else hub_dtypes(name, revision)
    ):
        files[HEADERS] = header_file(dtypes)
    return files


def table_in(files: Files, name: str) -> dict[str, Any]:
    """A JSON file's object. It is empty if the file is missing."""
    try:
        table = json.loads(files.get(name, b"{}"))
    except (ValueError, RecursionError) as error:
        raise BadInput(f"the model's {name} is not valid JSON: {error}") from error
    if not isinstance(table, dict):
        raise BadInput(f"the model's {name} holds no JSON object")
    return table


def as_file(table: dict[str, Any]) -> bytes:
    return json.dumps(table, indent=1).encode()


def quantization(files: Files) -> dict[str, Any]:
    """How the weights are quantized. It is empty if they are not."""
    if found := quantization_in(table_in(files, CONFIG)):
        return found
    old = table_in(files, QUANTIZE_CONFIG)
    return old and {"quant_method": "gptq"} | old


def quantization_in(config: dict[str, Any]) -> dict[str, Any]:
    """The config's own `quantization_config`, not a copy."""
    tables = (table for table in (config, config.get("text_config")) if isinstance(table, dict))
    found = (t.get(key) for t in tables for key in ("quantization_config", "compression_config"))
    return next((table for table in found if isinstance(table, dict)), {})


def _patterns(code: bool) -> list[str]:
    return [*_DATA, *["*.py"] * code]


def _wanted(path: Path, code: bool) -> bool:
    return (
        any(fnmatch(path.name, pattern) for pattern in _patterns(code))
        and not any(fnmatch(path.name, pattern) for pattern in (".*", *_UNWANTED))
        and os.path.isfile(path)
        and path.stat().st_size <= _LARGEST
    )


def _read(path: Path) -> bytes:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from error
    # Engines read only plain UTF-8. A tokenizer is too large to guess at, and is never edited.
    return decode(data).encode() if path.name.endswith(CONFIG) and len(data) < MiB else data


@functools.cache
def _snapshot(name: str, base: Path, code: bool, revision: str | None) -> Path:
    from huggingface_hub import errors, snapshot_download
    from huggingface_hub.utils.tqdm import (
        are_progress_bars_disabled,
        disable_progress_bars,
        enable_progress_bars,
    )

    folder = resolve_model(name, base, revision)  # It has the words for each way to fail.
    if shown := not are_progress_bars_disabled():
        disable_progress_bars()
    try:
        snapshot_download(
            name,
            revision=revision,
            allow_patterns=_patterns(code),
            ignore_patterns=[*_UNWANTED, "[!0-9]*/*"],
        )
    except errors.LocalEntryNotFoundError:
        pass  # Offline, what is cached has to do, and the result names what it lacks.
    except OSError as error:
        raise MachineFault(f"cannot download {name}'s small files: {error}") from error
    finally:
        if shown:
            enable_progress_bars()
    return folder
