"""A decoder's architecture, read from a Hugging Face config.json."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

MODEL_TYPES = ("granitemoe", "llama", "mistral", "mixtral", "qwen2", "qwen3", "qwen3_moe")
#: The least that each count may be.
_COUNTS = {
    "vocab_size": 1,
    "max_position_embeddings": 1,
    "num_hidden_layers": 1,
    "hidden_size": 1,
    "intermediate_size": 1,
    "num_attention_heads": 1,
    "num_key_value_heads": 1,
    "head_dim": 1,
    "decoder_sparse_step": 1,
    "num_experts": 0,
    "num_local_experts": 0,
    "num_experts_per_tok": 0,
    "moe_intermediate_size": 0,
}


@dataclass(frozen=True)
class ModelConfig:
    vocab_size: int
    max_positions: int
    num_layers: int
    hidden_size: int
    intermediate_size: int
    num_heads: int
    num_kv_heads: int
    head_dim: int
    dtype: str
    norm_eps: float
    rope_theta: float
    tied_embeddings: bool
    qkv_bias: bool
    output_bias: bool
    mlp_bias: bool
    qk_norm: bool

    expert_layers: frozenset[int]
    num_experts: int
    experts_per_token: int
    expert_size: int
    normalize_routing: bool

    # Granite scales four things that the other families leave alone.
    attention_scale: float
    embedding_scale: float
    residual_scale: float
    logits_divisor: float

    @classmethod
    def read(cls, folder: Path) -> "ModelConfig":
        path = folder / "config.json"
        try:
            # Given bytes, json detects the encoding and any byte order mark.
            return cls.from_dict(json.loads(path.read_bytes()))
        except KeyError as missing:
            raise ValueError(f"{path} has no {missing}") from None
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None

    @classmethod
    def from_dict(cls, config: dict[str, Any]) -> "ModelConfig":
        raw = {key: value for key, value in config.items() if value is not None}
        family = raw["model_type"]
        if family not in MODEL_TYPES:
            raise ValueError(
                f"the reference engine runs {', '.join(MODEL_TYPES)}, and this model is {family}"
            )
        if "quantization_config" in raw:
            raise ValueError("the reference engine does not run quantized models")
        for name, least in _COUNTS.items():
            if name in raw and (type(raw[name]) is not int or raw[name] < least):
                raise ValueError(
                    f"{name} is {json.dumps(raw[name])}, but must be a whole number of at least "
                    f"{least}, with no quotes and no decimal point"
                )

        num_heads = raw["num_attention_heads"]
        head_dim = raw.get("head_dim", raw["hidden_size"] // num_heads)
        num_experts = raw.get("num_local_experts", raw.get("num_experts", 0))
        expert_layers = frozenset(
            layer
            for layer in range(raw["num_hidden_layers"])
            if num_experts
            and layer not in raw.get("mlp_only_layers", ())
            and (layer + 1) % raw.get("decoder_sparse_step", 1) == 0
        )
        return cls(
            vocab_size=raw["vocab_size"],
            max_positions=raw["max_position_embeddings"],
            num_layers=raw["num_hidden_layers"],
            hidden_size=raw["hidden_size"],
            intermediate_size=raw["intermediate_size"],
            num_heads=num_heads,
            num_kv_heads=raw.get("num_key_value_heads", num_heads),
            head_dim=head_dim,
            # Transformers 5 renamed torch_dtype and moved rope_theta.
            dtype=raw.get("dtype", raw.get("torch_dtype", "float32")),
            rope_theta=raw.get("rope_parameters", raw).get("rope_theta", 10000.0),
            norm_eps=raw.get("rms_norm_eps", 1e-6),
            tied_embeddings=raw.get("tie_word_embeddings", False),
            qkv_bias=family == "qwen2" or raw.get("attention_bias", False),
            output_bias=family != "qwen2" and raw.get("attention_bias", False),
            mlp_bias=raw.get("mlp_bias", False),
            qk_norm=family in ("qwen3", "qwen3_moe"),
            expert_layers=expert_layers,
            num_experts=num_experts,
            experts_per_token=raw["num_experts_per_tok"] if num_experts else 0,
            expert_size=raw.get("moe_intermediate_size", raw["intermediate_size"]),
            normalize_routing=raw.get("norm_topk_prob", family != "qwen3_moe"),
            attention_scale=raw.get("attention_multiplier", head_dim**-0.5),
            embedding_scale=raw.get("embedding_multiplier", 1.0),
            residual_scale=raw.get("residual_multiplier", 1.0),
            logits_divisor=raw.get("logits_scaling", 1.0),
        )
