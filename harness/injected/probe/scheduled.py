"""Counts what an engine's scheduler really sent to this rank."""

from __future__ import annotations

from collections.abc import Sequence

from . import report

#: A server takes steps without end. After this many, only every so-manieth is written down.
_STEPS_IN_FULL = 100


class Scheduled:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._figures = dict.fromkeys(("steps", "scheduled_requests", "scheduled_tokens"), 0)

    def step(self, tokens: int, new: Sequence[tuple[int, int | None]]) -> None:
        """`new` has each request that begins: its prompt's length, and its `prompt_logprobs`."""
        figures = self._figures
        figures["steps"] += 1
        figures["scheduled_tokens"] += tokens
        figures["largest_step_tokens"] = max(figures.get("largest_step_tokens", 0), tokens)
        for length, logprobs in new:
            figures["scheduled_requests"] += 1
            figures["longest_prompt"] = max(figures.get("longest_prompt", 0), length)
            if logprobs is not None:
                figures["prompt_logprobs"] = logprobs
        steps = figures["steps"]
        if new or steps <= _STEPS_IN_FULL or not steps % _STEPS_IN_FULL:
            report(**figures)
