"""A processor for Kimi-VL, whose own is code in its repository. It is copied into a model's folder.

It gives blank patches, as many as the engines expect of an image of that size.
"""

from __future__ import annotations

import math
from typing import Any

import torch
from transformers import BatchFeature, ProcessorMixin


class MoonViTImages:
    """vLLM reads its sizes, and calls it alone for images that come without text."""

    def __init__(self, patch_size: int, merge_kernel_size: list[int], in_token_limit: int) -> None:
        self.patch_size = patch_size
        self.merge_kernel_size = merge_kernel_size
        self.in_token_limit = in_token_limit

    def __call__(self, images: Any, **options: Any) -> dict[str, Any]:
        pictures = images if isinstance(images, list) else [images]
        grids = [self._grid(*picture.size) for picture in pictures]
        patches = torch.zeros(sum(map(math.prod, grids)), 3, self.patch_size, self.patch_size)
        return {"pixel_values": patches, "image_grid_hws": torch.tensor(grids)}

    def _grid(self, width: int, height: int) -> list[int]:
        """Rows and columns of patches, once shrunk to the limit and padded to whole tokens."""
        side = self.patch_size
        patches = max((width // side) * (height // side), 1)
        scale = min(math.sqrt(self.in_token_limit / patches), 1)
        rows, columns = self.merge_kernel_size
        return [
            math.ceil(int(length * scale) / (side * merge)) * merge
            for length, merge in ((height, rows), (width, columns))
        ]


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
    def image_processor(self) -> MoonViTImages:
        return MoonViTImages(**self.sizes)

    def __call__(self, images: Any = None, text: Any = None, **options: Any) -> Any:
        features = self.image_processor(images) if images else {}
        merged = math.prod(self.sizes["merge_kernel_size"])
        counts = (int(grid.prod()) // merged for grid in features.get("image_grid_hws", ()))
        first, *rest = "".join(text or "").split(self.image_token)
        prompt = first + "".join(self.image_token * next(counts, 1) + part for part in rest)
        return BatchFeature({**self.tokenizer([prompt], return_tensors="pt"), **features})
