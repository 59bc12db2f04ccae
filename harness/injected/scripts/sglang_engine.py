"""Stock SGLang without a server: start an `Engine` and send it requests."""

from __future__ import annotations

import json
import sys
from contextlib import nullcontext
from typing import Any

import vram_probe
from vram_probe.recorder import recorder

from .sglang_setup import server_arguments
from .traffic import Traffic


def main(order: dict[str, Any], model: str, port: str) -> None:
    import sglang

    arguments = order["arguments"]
    if arguments["load_format"] == "dummy":
        arguments = {"skip_tokenizer_init": True, **arguments}
    traffic = Traffic(**order["requests"])
    for restarts_left in reversed(range(order["restarts"] + 1)):
        engine = sglang.Engine(server_args=server_arguments(arguments, model, port))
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
    prompt_len, output_len = traffic.lengths(engine.tokenizer_manager.context_len)
    sampling: dict[str, Any] = traffic.sampling
    options: dict[str, Any] = {}
    if (top := sampling.pop("prompt_logprobs", None)) is not None:
        options = {"return_logprob": True, "logprob_start_len": 0, "top_logprobs_num": top}
    options["sampling_params"] = {"max_new_tokens": output_len, "ignore_eos": True, **sampling}
    prompts = traffic.prompts(prompt_len)
    for start in range(0, len(prompts), traffic.concurrency):
        answers = engine.generate(input_ids=prompts[start : start + traffic.concurrency], **options)
        for answer in answers:
            _check(answer["meta_info"], output_len)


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
