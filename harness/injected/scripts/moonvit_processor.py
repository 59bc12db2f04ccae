"""A processor for Kimi-VL, whose own is code in its repository. It is copied into a model's folder.

It gives blank patches, as many as the engines expect of an image of that size.
"""

from __future__ import annotations

import math
from types import SimpleNamespace
from typing import Any

import torch
from transformers import BatchFeature, ProcessorMixin


class MoonViTProcessor(ProcessorMixin):  # type: ignore[misc]
    attributes = ("tokenizer",)
    tokenizer_class = "AutoTokenizer"
    image_token = "<|media_pad|>"

    def __init__(
        self, tokenizer: Any, sizes: Any = None, chat_template: Any = None, **others: Any
    ) -> None:
        super().__init__(tokenizer, chat_template=chat_template)
        self.sizes = sizes

    @property
    def image_processor(self) -> SimpleNamespace:
        return SimpleNamespace(**self.sizes)

    def __call__(self, images: Any = None, text: Any = None, **options: Any) -> Any:
        pictures = images if isinstance(images, list) else [] if images is None else [images]
        grids = [self._grid(*picture.size) for picture in pictures]
        first, *rest = "".join(text or "").split(self.image_token)
        merged = math.prod(self.sizes["merge_kernel_size"])
        counts = iter(rows * columns // merged for rows, columns in grids)
        prompt = first + "".join(self.image_token * next(counts, 1) + part for part in rest)
        features = dict(self.tokenizer([prompt], return_tensors="pt"))
        if grids:
            side = self.sizes["patch_size"]
            features["pixel_values"] = torch.zeros(sum(map(math.prod, grids)), 3, side, side)
            features["image_grid_hws"] = torch.tensor(grids)
        return BatchFeature(features)

    def _grid(self, width: int, height: int) -> list[int]:
        """Rows and columns of patches, once shrunk to the limit and padded to whole tokens."""
        side = self.sizes["patch_size"]
        patches = max((width // side) * (height // side), 1)
        scale = min(math.sqrt(self.sizes["in_token_limit"] / patches), 1)
        rows, columns = self.sizes["merge_kernel_size"]
        return [
            math.ceil(int(length * scale) / (side * merge)) * merge
            for length, merge in ((height, rows), (width, columns))
        ]
