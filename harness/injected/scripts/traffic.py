"""The requests that an engine is sent, whichever engine it is and however they reach it."""

from __future__ import annotations

import random
from dataclasses import dataclass

#: Token ids stay below this, which every vocabulary has.
VOCABULARY = 256
_PROMPT_LEN = 128
_OUTPUT_LEN = 4


@dataclass
class Traffic:
    """One round's requests. What is None was left out of the matrix."""

    num_prompts: int
    concurrency: int
    prompt_len: int | None = None
    output_len: int | None = None
    prompt_logprobs: int | None = None
    top_p: float | None = None
    temperature: float | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        self._tokens = random.Random(self.seed)

    def lengths(self, longest: int) -> tuple[int, int]:
        """Of each prompt and its output, in a model that takes `longest` tokens in all."""
        usual = min(_PROMPT_LEN, longest // 2, longest - (self.output_len or 0))
        prompt_len = self.prompt_len or max(usual, 1)
        if self.output_len and prompt_len + self.output_len > longest:
            raise ValueError(
                f"prompt_len {prompt_len} and output_len {self.output_len} do not fit in the "
                f"model's {longest} tokens; lower one, or raise max_model_len"
            )
        return prompt_len, self.output_len or max(min(_OUTPUT_LEN, longest - prompt_len), 1)

    def prompts(self, length: int) -> list[list[int]]:
        """New ones each time, or the prefix cache would serve all but the first for nothing."""
        return [self._tokens.choices(range(VOCABULARY), k=length) for _ in range(self.num_prompts)]

    @property
    def sampling(self) -> dict[str, float]:
        given = {name: getattr(self, name) for name in ("prompt_logprobs", "top_p", "temperature")}
        return {name: value for name, value in given.items() if value is not None}
