"""Completes vLLM's arguments with what only the installed release can tell."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import uuid
from pathlib import Path
from typing import Any

from vram_probe.vllm import versions
from vram_probe.wrapping import around

from .traffic import VOCABULARY

_CHAT = "{% for message in messages %}{{ message.content }} {% endfor %}"


def engine_arguments(
    order: dict[str, Any], model: str, cache: str, for_text: bool = False
) -> dict[str, Any]:
    """With dummy weights, an engine that answers in text gets a made-up tokenizer."""
    import vllm

    _keep_model_facts(Path(cache, "facts", vllm.__version__))
    tokenizer = Path(f"{model}-tokenizer-{os.getpid()}")
    arguments = {"model": model, **order["arguments"]}
    if arguments["load_format"] == "dummy":
        arguments["model"] = _settle(Path(model), Path(cache, "models"))
        if order["draft"]:
            # vLLM tells some kinds of draft by the folder's name.
            draft = Path(model).parent / order["draft"]
            home = _settle(draft.parent, Path(cache, "models"))
            arguments["speculative_config"]["model"] = os.path.join(home, draft.name)
    if order["largest_graph"]:
        sizes = versions.largest_graph_arguments(order["largest_graph"])
        arguments["compilation_config"] = {**sizes, **arguments.get("compilation_config", {})}
    if arguments["load_format"] == "dummy" and "tokenizer" not in arguments:
        if order["multimodal"] and any(Path(model).glob("tokenizer*")):
            pass  # Its processor needs the folder's own.
        elif for_text or versions.needs_tokenizer() or _may_pool(Path(model), arguments):
            arguments["tokenizer"] = _write_tokenizer(tokenizer)
        else:
            arguments.setdefault("skip_tokenizer_init", True)
    if context := arguments.pop("usage_context", None):
        _use_defaults_of(context)
    return arguments


def _may_pool(model: Path, arguments: dict[str, Any]) -> bool:
    """Later releases want a tokenizer for a pooling model, even if it is sent token ids."""
    names = json.loads((model / "config.json").read_bytes()).get("architectures") or []
    return (
        not all(name.endswith(("ForCausalLM", "LMHeadModel")) for name in names)
        or bool(arguments.keys() & {"runner", "convert", "task"})
        or (model / "modules.json").exists()
    )


def _use_defaults_of(name: str) -> None:
    """vLLM picks batch sizes by card and by entry point, and `LLM()` can name no other one."""
    from vllm.engine.arg_utils import EngineArgs
    from vllm.usage.usage_lib import UsageContext

    if name not in UsageContext.__members__:
        choices = ", ".join(UsageContext.__members__)
        raise ValueError(f"engine_args.usage_context is {name!r}; choose from {choices}")

    def create(call: Any, arguments: Any, usage_context: Any = None, **others: Any) -> Any:
        return call(arguments, UsageContext[name], **others)

    around(EngineArgs, "create_engine_config", create)


def _settle(model: Path, parent: Path) -> str:
    """The same files at the same path every time, since the path is in vLLM's cache keys."""
    digest = hashlib.sha256()
    for file in sorted(filter(Path.is_file, model.rglob("*"))):
        digest.update(os.fsencode(file.relative_to(model)) + b"\0" + file.read_bytes())
    home = parent / digest.hexdigest()[:16]
    if not home.exists():
        copy = shutil.copytree(model, parent / f"copy-{uuid.uuid4().hex}")
        try:
            os.rename(copy, home)
        except OSError:  # Another replica was first.
            shutil.rmtree(copy)
    return str(home)


def _keep_model_facts(folder: Path) -> None:
    """The cache starts empty, but for the part that only spares vLLM a slow subprocess."""
    folder.mkdir(parents=True, exist_ok=True)
    cache = Path(os.environ["VLLM_CACHE_ROOT"])
    cache.mkdir(parents=True, exist_ok=True)
    try:
        (cache / "modelinfos").symlink_to(folder)
    except FileExistsError:
        return


def _write_tokenizer(folder: Path) -> str:
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast

    words = models.WordLevel({f"t{number}": number for number in range(VOCABULARY)}, "t0")
    tokenizer = Tokenizer(words)
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, chat_template=_CHAT).save_pretrained(folder)
    return str(folder)
