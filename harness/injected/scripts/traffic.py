"""The requests that an engine is sent, whichever engine it is and however they reach it."""

from __future__ import annotations

import base64
import random
import string
import struct
import zlib
from dataclasses import dataclass
from typing import Any

#: Token ids stay below this, which every vocabulary has.
VOCABULARY = 256
_PROMPT_LEN = 128
_OUTPUT_LEN = 4
_IMAGE_SIZE = 512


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
    images: int | None = None
    image_size: int | None = None

    def __post_init__(self) -> None:
        self._tokens = random.Random(self.seed)
        self._chunk = self._longest = 0
        self._replicas = 1

    def fill_chunk(self, server_info: dict[str, Any]) -> None:
        """SGLang has no profile run, so only prompts that fill a prefill chunk show its peak."""
        if self.prompt_len:
            return
        # It keeps some of that back, for pages and drafts.
        self._longest = server_info["max_req_input_len"] * 9 // 10 - (
            self.output_len or _OUTPUT_LEN
        )
        chunk = server_info["chunked_prefill_size"] or -1
        self._chunk = chunk if chunk > 0 else self._longest
        self._replicas = max(server_info.get(name) or 1 for name in ("dp_size", "attn_dp_size"))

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
        prompts = []
        for number in range(self.num_prompts):
            # Replicas take prompts in turn, and each has a chunk to fill.
            unfilled = self._chunk - number // self._replicas * self._longest
            count = max(length, min(unfilled, self._longest))
            prompts.append(self._tokens.choices(range(VOCABULARY), k=count))
        return prompts

    def conversations(self, length: int) -> list[list[dict[str, Any]]]:
        """As OpenAI's chat messages: the images, and then about that many tokens of text."""
        return [[{"role": "user", "content": self._parts(length)}] for _ in range(self.num_prompts)]

    def _parts(self, length: int) -> list[dict[str, Any]]:
        side = self.image_size or _IMAGE_SIZE
        # Each has a colour of its own, or a cache would spare the encoder its work.
        files = [_png(side, self._tokens.randbytes(3)) for _ in range(self.images or 0)]
        urls = [f"data:image/png;base64,{base64.b64encode(file).decode()}" for file in files]
        # A letter after a space is one token in any vocabulary.
        text = " ".join(self._tokens.choices(string.ascii_lowercase, k=length))
        images = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
        return [*images, {"type": "text", "text": text}]

    @property
    def sampling(self) -> dict[str, float]:
        given = {name: getattr(self, name) for name in ("prompt_logprobs", "top_p", "temperature")}
        return {name: value for name, value in given.items() if value is not None}


def _png(side: int, colour: bytes) -> bytes:
    """A square of one colour. It is written here, since a server's client may lack Pillow."""
    header = struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    pixels = zlib.compress((b"\0" + colour * side) * side)
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        for kind, data in ((b"IHDR", header), (b"IDAT", pixels), (b"IEND", b""))
    )
