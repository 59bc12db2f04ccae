"""Where a model comes from: a folder, our own shapes, or the Hugging Face hub."""

import difflib
import os
import re
from pathlib import Path

from harness.errors import BadInput, MachineFault

_SHAPES = Path(__file__).parent / "shapes"
_HUB_ID = re.compile(r"\w[\w.-]{0,95}/\w[\w.-]{0,95}", re.ASCII)


def shipped_models() -> list[str]:
    return sorted(config.parent.name for config in _SHAPES.glob("*/config.json"))


def resolve_model(name: str, base: Path, revision: str | None = None) -> Path:
    """A folder that holds the model's `config.json`. For a hub id, only that file is fetched."""
    return local_model(name, base) or _download(name, revision)


def local_model(name: str, base: Path) -> Path | None:
    """Like `resolve_model`, but None for a hub id: it never uses the network."""
    # os.path, unlike pathlib, answers False for a name that is too long or not searchable.
    folder = (base / os.path.expanduser(name)).absolute()
    if os.path.isfile(folder / "config.json"):
        return folder
    if folder.name == "config.json" and os.path.isfile(folder):
        return folder.parent
    shipped = shipped_models()
    if name.lower() in shipped:
        return _SHAPES / name.lower()
    if os.path.isdir(folder):
        raise BadInput(f"the model folder {folder} has no config.json; copy the model's there")
    if _HUB_ID.fullmatch(name) and not os.path.isdir(folder.parent):
        return None
    if "/" in name:
        hint = "it is relative to the matrix"
        if name.startswith(("/", "~")):
            hint = "give its hub id, or a folder with a copy of its config.json"
        raise BadInput(f"the model folder {folder} does not exist; {hint}")
    close = difflib.get_close_matches(name.lower(), shipped, n=1)
    hint = f"Did you mean {close[0]!r}?" if close else f"Shipped: {', '.join(shipped)}."
    raise BadInput(
        f"unknown model {name!r}. {hint} A folder with a config.json, or a hub id (OWNER/NAME), "
        "works too."
    )


def _download(name: str, revision: str | None) -> Path:
    # Imported here because it takes longer than the rest of `list`.
    from huggingface_hub import errors, hf_hub_download

    try:
        return Path(hf_hub_download(name, "config.json", revision=revision)).parent
    except errors.RevisionNotFoundError as error:
        raise BadInput(f"the hub has no revision {revision} of {name}") from error
    except errors.GatedRepoError as error:
        raise BadInput(
            f"the model {name} is gated: accept its terms on the hub and set HF_TOKEN, "
            "or give a folder with its small files"
        ) from error
    except errors.LocalEntryNotFoundError as error:
        raise MachineFault(
            f"cannot reach the hub for {name}'s config.json, and it is not cached. "
            "To work offline, give a folder that holds the file."
        ) from error
    except (
        errors.RepositoryNotFoundError,
        errors.EntryNotFoundError,
        errors.HFValidationError,
    ) as error:
        raise BadInput(
            f"{name} is neither a folder nor a hub model with a config.json. "
            "Check the spelling; a private model needs HF_TOKEN."
        ) from error
    except OSError as error:
        raise MachineFault(f"cannot download {name}'s config.json: {error}") from error
