"""Each multimodal family's processor, for a folder that has only `config.json`.

The config fixes most of what takes memory. What it leaves open is as in the family's first
release, and each `assumed` says so.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness import injected
from harness.models.weights import ConfigTable


@dataclass(frozen=True)
class Processor:
    #: The contents of processor_config.json, preprocessor_config.json and its twin for video.
    settings: ConfigTable
    images: ConfigTable
    #: Special tokens, each with its id if the config gives one.
    tokens: dict[str, int | None]
    #: What stands for an image in a prompt.
    placeholder: str
    #: The sizes that decide memory, in words.
    assumed: str
    videos: ConfigTable | None = None
    #: For tokenizer_config.json.
    tokenizer: ConfigTable = field(default_factory=dict)
    #: A module of ours that stands in for the model's own code.
    code: Path | None = None


def processor_of(config: ConfigTable) -> Processor | None:
    """None for a family whose processor is not known."""
    make = _FAMILIES.get(str(config.get("model_type")))
    vision = config.get("vision_config")
    return make(config, vision if isinstance(vision, dict) else {}) if make else None


def _image_token(config: ConfigTable, default: int) -> Any:
    return config.get("image_token_index") or config.get("image_token_id") or default


def _square(side: int) -> ConfigTable:
    return {"height": side, "width": side}


def _llava(config: ConfigTable, vision: ConfigTable) -> Processor:
    if vision.get("model_type") == "pixtral":
        return _pixtral(config, vision)
    side = vision.get("image_size", 224 if vision else 336)
    # CLIP adds a class token to the patches, and SigLIP does not.
    clip = "siglip" not in str(vision.get("model_type"))
    settings = {
        "processor_class": "LlavaProcessor",
        "patch_size": vision.get("patch_size", (32 if clip else 16) if vision else 14),
        "vision_feature_select_strategy": config.get("vision_feature_select_strategy", "default"),
        "num_additional_image_tokens": int(clip),
    }
    images = {
        "image_processor_type": "CLIPImageProcessor",
        "size": {"shortest_edge": side},
        "crop_size": _square(side),
    }
    assumed = f"images of {side} by {side} pixels"
    if config["model_type"] == "llava_next":
        grids = config.get("image_grid_pinpoints") or [
            [side * rows, side * columns]
            for rows, columns in ((1, 2), (2, 1), (2, 2), (3, 1), (1, 3))
        ]
        settings["processor_class"] = "LlavaNextProcessor"
        images |= {"image_processor_type": "LlavaNextImageProcessor", "image_grid_pinpoints": grids}
        assumed = f"images in tiles of {side} by {side} pixels"
    return Processor(settings, images, {"<image>": _image_token(config, 32000)}, "<image>", assumed)


def _pixtral(config: ConfigTable, vision: ConfigTable) -> Processor:
    side, patch = vision.get("image_size", 1024), vision.get("patch_size", 16)
    merge = config.get("spatial_merge_size", 2 if config["model_type"] == "mistral3" else 1)
    return Processor(
        {"processor_class": "PixtralProcessor", "patch_size": patch, "spatial_merge_size": merge},
        {
            "image_processor_type": "PixtralImageProcessor",
            "size": {"longest_edge": side},
            "patch_size": patch,
        },
        {"[IMG]": _image_token(config, 10), "[IMG_BREAK]": None, "[IMG_END]": None},
        "[IMG]",
        f"images of up to {side} by {side} pixels",
    )


def _gemma3(config: ConfigTable, vision: ConfigTable) -> Processor:
    side = vision.get("image_size", 224)
    begin, end, image = "<start_of_image>", "<end_of_image>", "<image_soft_token>"
    return Processor(
        {
            "processor_class": "Gemma3Processor",
            "image_seq_length": config.get("mm_tokens_per_image", 256),
        },
        {"image_processor_type": "Gemma3ImageProcessor", "size": _square(side)},
        {
            begin: config.get("boi_token_index", 255999),
            end: config.get("eoi_token_index", 256000),
            image: _image_token(config, 262144),
            **{"\n" * count: None for count in range(1, 5)},
        },
        begin,
        f"images of {side} by {side} pixels, with no pan and scan",
        tokenizer={
            "extra_special_tokens": {"boi_token": begin, "eoi_token": end, "image_token": image}
        },
    )


def _llama4(config: ConfigTable, vision: ConfigTable) -> Processor:
    side, tiles = vision.get("image_size", 448), 16
    return Processor(
        {
            "processor_class": "Llama4Processor",
            "patch_size": vision.get("patch_size", 14),
            "pixel_shuffle_ratio": vision.get("pixel_shuffle_ratio", 0.5),
        },
        {
            "image_processor_type": "Llama4ImageProcessorFast",
            "size": _square(side),
            "max_patches": tiles,
        },
        {
            "<|image_start|>": config.get("boi_token_index", 200080),
            "<|image_end|>": config.get("eoi_token_index", 200081),
            "<|patch|>": _image_token(config, 200092),
            **dict.fromkeys(("<|image|>", "<|tile_x_separator|>", "<|tile_y_separator|>")),
        },
        "<|image|>",
        f"images in up to {tiles} tiles of {side} by {side} pixels",
    )


def _kimi_vl(config: ConfigTable, vision: ConfigTable) -> Processor:
    code, patches = Path(injected.__file__).parent / "scripts" / "moonvit_processor.py", 4096
    sizes = {
        "patch_size": vision.get("patch_size", 14),
        "merge_kernel_size": vision.get("merge_kernel_size", [2, 2]),
        "in_token_limit": patches,
    }
    return Processor(
        {"auto_map": {"AutoProcessor": f"{code.stem}.MoonViTProcessor"}, "sizes": sizes}
        | {"processor_class": "MoonViTProcessor"},
        {},
        {"<|media_pad|>": config.get("media_placeholder_token_id", 163605)},
        "<|media_pad|>",
        f"images of up to {patches:,} patches",
        code=code,
    )


def _qwen(name: str, patch: int, tokens: tuple[int, int], video_tokens: int) -> "_Family":
    """`tokens` are the fewest and the most that an image may become."""

    def make(config: ConfigTable, vision: ConfigTable) -> Processor:
        shared = {
            "patch_size": vision.get("patch_size", patch),
            "merge_size": vision.get("spatial_merge_size", 2),
            "temporal_patch_size": vision.get("temporal_patch_size", 2),
        }
        area = (shared["patch_size"] * shared["merge_size"]) ** 2

        def sized(fewest: int, most: int) -> ConfigTable:
            return shared | {"size": {"shortest_edge": fewest * area, "longest_edge": most * area}}

        video = "Qwen3VLVideoProcessor" if name == "Qwen3VLProcessor" else "Qwen2VLVideoProcessor"
        return Processor(
            {"processor_class": name},
            {"image_processor_type": "Qwen2VLImageProcessor", **sized(*tokens)},
            {
                "<|vision_start|>": config.get("vision_start_token_id", 151652),
                "<|vision_end|>": config.get("vision_end_token_id", 151653),
                "<|image_pad|>": _image_token(config, 151655),
                "<|video_pad|>": config.get("video_token_id", 151656),
            },
            "<|vision_start|><|image_pad|><|vision_end|>",
            f"images of up to {tokens[1] * area:,} pixels and videos of {video_tokens * area:,}",
            videos={"video_processor_type": video, **sized(4, video_tokens)},
            tokenizer={"tokenizer_class": "Qwen2TokenizerFast"},
        )

    return make


_Family = Callable[[ConfigTable, ConfigTable], Processor]
#: By `model_type`.
_FAMILIES: dict[str, _Family] = {
    "llava": _llava,
    "llava_next": _llava,
    "mistral3": _pixtral,
    "gemma3": _gemma3,
    "llama4": _llama4,
    "kimi_vl": _kimi_vl,
    "qwen2_vl": _qwen("Qwen2VLProcessor", 14, (4, 16384), 16384),
    "qwen2_5_vl": _qwen("Qwen2_5_VLProcessor", 14, (4, 16384), 16384),
    **dict.fromkeys(
        ("qwen3_vl", "qwen3_vl_moe", "qwen3_5", "qwen3_5_moe"),
        _qwen("Qwen3VLProcessor", 16, (64, 16384), 24576),
    ),
}
