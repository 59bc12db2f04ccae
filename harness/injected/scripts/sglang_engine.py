"""Stock SGLang without a server: start an `Engine` and send it requests."""

from __future__ import annotations

import json
import sys
from contextlib import nullcontext
from typing import Any

import vram_probe
from vram_probe.recorder import recorder

from .sglang_setup import require_room, server_arguments
from .traffic import Traffic


def main(order: dict[str, Any], port: str, *paths: str) -> None:
    import sglang

    traffic = Traffic(**order["requests"])
    for restarts_left in reversed(range(order["restarts"] + 1)):
        engine = sglang.Engine(server_args=server_arguments(order["arguments"], port, paths))
        require_room(engine.tokenizer_manager, traffic)
        traffic.fill_chunk(engine.get_server_info())
        _run_rounds(engine, traffic, order["rounds"], order["sleep"])
        if restarts_left:
            engine.shutdown()
    vram_probe.hold()


def _run_rounds(engine: Any, traffic: Traffic, rounds: int | None, sleep: int) -> None:
    for _ in range(rounds or 1):
        with vram_probe.round() if rounds else nullcontext():
            _serve(engine, traffic)
            if sleep:
                engine.release_memory_occupation()
                engine.resume_memory_occupation()


def _serve(engine: Any, traffic: Traffic) -> None:
    manager = engine.tokenizer_manager
    prompt_len, output_len = traffic.lengths(manager.context_len)
    sampling: dict[str, Any] = traffic.sampling
    options: dict[str, Any] = {}
    if (top := sampling.pop("prompt_logprobs", None)) is not None:
        options = {"return_logprob": True, "logprob_start_len": 0, "top_logprobs_num": top}
    options["sampling_params"] = {"max_new_tokens": output_len, "ignore_eos": True, **sampling}
    if traffic.images and not manager.is_generation:
        raise ValueError("images can only be sent to a model that generates text")
    prompts: list[Any] = (traffic.conversations if traffic.images else traffic.prompts)(prompt_len)
    for start in range(0, len(prompts), traffic.concurrency):
        batch = prompts[start : start + traffic.concurrency]
        if not manager.is_generation:
            _embed(engine, batch)
            continue
        inputs = _with_images(manager, batch) if traffic.images else {"input_ids": batch}
        for answer in engine.generate(**inputs, **options):
            _check(answer["meta_info"], output_len)


def _embed(engine: Any, prompts: list[list[int]]) -> None:
    """`Engine.encode` takes only text."""
    from sglang.srt.managers.io_struct import EmbeddingReqInput

    answers = engine.tokenizer_manager.generate_request(EmbeddingReqInput(input_ids=prompts), None)
    engine.loop.run_until_complete(answers.__anext__())


def _with_images(manager: Any, chats: list[list[dict[str, Any]]]) -> dict[str, Any]:
    if manager.processor is None:
        raise ValueError(
            "SGLang loaded this model for text alone; set engine_args.enable_multimodal: true"
        )
    texts, images = [], []
    for [message] in chats:
        urls = [part["image_url"]["url"] for part in message["content"] if "image_url" in part]
        parts = [{"type": "image"} if "image_url" in part else part for part in message["content"]]
        chat = [{**message, "content": parts}]
        texts.append(
            manager.processor.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
        )
        images.append(urls)
    return {"prompt": texts, "image_data": images}


def _check(answer: dict[str, Any], wanted: int) -> None:
    reason = answer["finish_reason"] or {}
    if reason.get("type") == "abort":
        raise RuntimeError(f"SGLang refused a request: {reason.get('message')}")
    if (made := answer["completion_tokens"]) < wanted:
        recorder.complain(f"SGLang ended a request after {made} of its {wanted} tokens.")


if __name__ == "__main__":
    order = json.loads(sys.argv[1])
    try:
        main(order, *sys.argv[2:])
    except Exception as error:
        if not order["rehearsal"]:
            raise
        print(f"The run that warms the compile cache ended early: {error!r}")
