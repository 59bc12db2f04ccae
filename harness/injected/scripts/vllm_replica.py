"""One data-parallel replica of stock vLLM: start it, send it requests, step it a bounded time."""

from __future__ import annotations

import hashlib
import json
import math
import os
import random
import shutil
import sys
import uuid
from pathlib import Path
from typing import Any

import vram_probe
from vram_probe.vllm import versions
from vram_probe.wrapping import around

_OUTPUT_TOKENS = 4
#: Token ids stay below this, which every vocabulary has.
_VOCABULARY = 256


def main(order: dict[str, Any], model: str, cache: str) -> None:
    import vllm

    _keep_model_facts(Path(cache, "facts", vllm.__version__))
    tokenizer = Path(f"{model}-tokenizer-{os.getpid()}")
    if order["arguments"]["load_format"] == "dummy":
        model = _settle(Path(model), Path(cache, "models"))
    arguments = {"model": model, **order["arguments"]}
    if order["largest_graph"]:
        sizes = versions.largest_graph_arguments(order["largest_graph"])
        arguments["compilation_config"] = {**sizes, **arguments.get("compilation_config", {})}
    if arguments["load_format"] == "dummy" and "tokenizer" not in arguments:
        if versions.needs_tokenizer():
            arguments["tokenizer"] = _write_tokenizer(tokenizer)
        else:
            arguments.setdefault("skip_tokenizer_init", True)
    if order["dense"] and "VLLM_DP_SIZE" in os.environ and not versions.joins_dense_replicas():
        _stand_alone()

    if context := arguments.pop("usage_context", None):
        _use_defaults_of(context)

    llm = vllm.LLM(**arguments)
    _serve(llm.llm_engine, vllm.SamplingParams, **order["requests"])
    # Also keeps a replica from leaving while its peers are still in a collective with it.
    vram_probe.hold()


def _serve(
    engine: Any,
    sampling: Any,
    num_prompts: int,
    prompt_len: int | None,
    prompt_logprobs: int | None,
) -> None:
    config = engine.vllm_config
    prompt_len = prompt_len or min(128, max(config.model_config.max_model_len // 2, 1))
    settings = sampling(
        max_tokens=_OUTPUT_TOKENS,
        ignore_eos=True,
        detokenize=False,
        prompt_logprobs=prompt_logprobs,
    )
    # Prompts differ, or the prefix cache would serve all but the first for nothing.
    tokens = random.Random(0)
    for number in range(num_prompts):
        prompt = {"prompt_token_ids": tokens.choices(range(_VOCABULARY), k=prompt_len)}
        engine.add_request(str(number), prompt, settings)

    # Some releases count sampled tokens in a kernel, so where kernels do nothing no request ends.
    scheduler = config.scheduler_config
    prefills = math.ceil(num_prompts * prompt_len / scheduler.max_num_batched_tokens)
    waves = math.ceil(num_prompts / scheduler.max_num_seqs)
    for _ in range(2 * (prefills + waves * _OUTPUT_TOKENS) + num_prompts):
        if not engine.has_unfinished_requests():
            return
        engine.step()
    engine.abort_request(list(map(str, range(num_prompts))))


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


def _stand_alone() -> None:
    """Be an independent engine on this replica's share of the GPUs."""
    rank, size = int(os.environ["VLLM_DP_RANK"]), int(os.environ["VLLM_DP_SIZE"])
    gpus = os.environ["CUDA_VISIBLE_DEVICES"].split(",")
    share = len(gpus) // size
    os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(gpus[rank * share : (rank + 1) * share])
    for name in [name for name in os.environ if name.startswith("VLLM_DP_")]:
        del os.environ[name]


def _settle(model: Path, parent: Path) -> str:
    """The same files at the same path every time, since the path is in vLLM's cache keys."""
    files = sorted((file.name, file.read_bytes()) for file in model.iterdir())
    home = parent / hashlib.sha256(repr(files).encode()).hexdigest()[:16]
    if not home.exists():
        draft = shutil.copytree(model, parent / f"draft-{uuid.uuid4().hex}")
        try:
            os.rename(draft, home)
        except OSError:  # Another replica was first.
            shutil.rmtree(draft)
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
    from tokenizers import Tokenizer, models
    from transformers import PreTrainedTokenizerFast

    words = models.WordLevel({f"t{number}": number for number in range(_VOCABULARY)}, "t0")
    PreTrainedTokenizerFast(tokenizer_object=Tokenizer(words)).save_pretrained(folder)
    return str(folder)


if __name__ == "__main__":
    order = json.loads(sys.argv[1])
    try:
        main(order, *sys.argv[2:])
    except Exception as error:
        if not order["rehearsal"]:
            raise
        print(f"The run that warms the compile cache ended early: {error!r}")
