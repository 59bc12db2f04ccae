"""The memory that a config implies for a model's weights, as a range wide enough to be sure."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from harness.models.files import quantization_in
from harness.models.shape import is_multimodal

ConfigTable = dict[str, Any]

#: Decoders of plain attention or MLA, with a gated MLP or experts. Of others nothing is implied.
_FAMILIES = re.compile(
    r"(llama|mistral|mixtral|gemma[23]?|phi3|granite(moe)?|olmo2|glm4(_moe)?|gpt_oss"
    r"|deepseek_v[23]|kimi_(k2|vl)|qwen(2|2_5|3)(_vl)?(_moe)?)(_text)?"
)
#: What a family means by leaving a size out, as Gemma 3's published configs do.
_DEFAULTS: dict[str, ConfigTable] = {
    **{family: {"head_dim": 256} for family in ("gemma", "gemma2")},
    **{family: {"head_dim": 128} for family in ("qwen3", "glm4")},
    "gemma3_text": {
        "head_dim": 256,
        "num_attention_heads": 8,
        "num_key_value_heads": 4,
        "vocab_size": 262208,
    },
}
_SIZES = ("hidden_size", "num_hidden_layers", "num_attention_heads")
_EXPERT_COUNTS = ("num_experts", "num_local_experts", "n_routed_experts")
_BITS = {"fp8": 8, "fbgemm_fp8": 8, "mxfp4": 4}
_EXCLUSIONS = ("ignore", "ignored_layers", "modules_to_not_convert", "dynamic")
#: Leaving these unquantized is allowed for already.
_NEVER_QUANTIZED = re.compile(r"lm_head|embed|vis(ion|ual)|projector|norm|router|gate\$?$")
#: Scales, zero points, biases and padding. Kernels for mxfp4 pad each expert to their tiles.
_OVERHEAD, _MXFP4_OVERHEAD = 1.2, 1.7


@dataclass(frozen=True)
class ImpliedWeights:
    """In bytes, for the whole model."""

    least: float
    most: float
    #: Besides `most`, what each rank may hold in full, however the model is split.
    unsplit: float
    #: Such as "4-bit gptq". None if the weights are not quantized.
    quantized: str | None
    has_experts: bool


@dataclass(frozen=True)
class _Counts:
    """Of parameters."""

    dense: int
    experts: int
    #: Among `dense`, those that tensor parallelism may copy to each rank.
    copied: int


def implied_weights(
    config: ConfigTable, width: int, method: str | None = None
) -> ImpliedWeights | None:
    """`width` is the bytes of an unquantized weight, and `method` what the engine was told to use.

    None if the family is not one that it knows, or the config leaves sizes to its defaults.
    """
    try:
        return _implied(config, width, method)
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError):
        return None


def _implied(config: ConfigTable, width: int, method: str | None) -> ImpliedWeights | None:
    text = {k: v for k, v in (config | config.get("text_config", {})).items() if v is not None}
    if not _FAMILIES.fullmatch(text["model_type"]):
        return None
    text = _DEFAULTS.get(text["model_type"], {}) | text
    counts, table = _counts(text), text["vocab_size"] * text["hidden_size"] * width
    settings = quantization_in(config) or ({"quant_method": method} if method else {})
    name, bits = settings.get("quant_method"), _bits(settings)
    narrowest, widest = min(bits) / 8 if bits else width, max(bits) / 8 if bits else width
    if settings and not bits:
        narrowest = 1 / 8
    spared = [entry for entry in _exclusions(settings) if not _NEVER_QUANTIZED.search(entry)]
    spares_dense = spared or name == "mxfp4"
    spares_experts = any(not re.search(r"attn|attention|shared", entry) for entry in spared)
    overhead = _MXFP4_OVERHEAD if name == "mxfp4" else _OVERHEAD
    return ImpliedWeights(
        # An embedder has no output head, and a tied one takes no memory of its own.
        least=(counts.dense + counts.experts) * narrowest + table * (0.25 if settings else 1),
        most=counts.dense * (width if spares_dense else widest) * _OVERHEAD
        + counts.experts * (width if spares_experts else widest) * overhead
        + 2 * table,
        unsplit=counts.copied * widest + _rotary_bytes(text) + _encoder_bytes(config, width),
        quantized=f"{min(bits)}-bit {name}" if bits else None,
        has_experts=bool(counts.experts),
    )


def _counts(text: ConfigTable) -> _Counts:
    hidden, layers, heads = (text[name] for name in _SIZES)
    if rank := text.get("kv_lora_rank"):
        plain, rotary, value = (text[f"{n}_head_dim"] for n in ("qk_nope", "qk_rope", "v"))
        queries, low = heads * (plain + rotary), text.get("q_lora_rank", 0)
        copied = hidden * (low + rank + rotary)
        attention = copied + (low or hidden) * queries + heads * (rank * (plain + value))
        attention += heads * value * hidden
    else:
        copied = 2 * hidden * text.get("num_key_value_heads", heads) * _head_dim(text)
        attention = copied + 2 * hidden * heads * _head_dim(text)

    count = next((text[name] for name in _EXPERT_COUNTS if text.get(name)), 0)
    if text.get("decoder_sparse_step", 1) != 1 or text.get("moe_layer_freq", 1) != 1:
        raise ValueError("only some layers have experts")
    plain_layers = {*range(text.get("first_k_dense_replace", 0)), *text.get("mlp_only_layers", ())}
    sparse = len(set(range(layers)) - plain_layers) if count else 0
    expert = text.get("moe_intermediate_size") or text["intermediate_size"]
    shared = text.get("shared_expert_intermediate_size", text.get("n_shared_experts", 0) * expert)
    feed_forward = sparse * shared + (layers - sparse) * text["intermediate_size"]
    return _Counts(
        dense=layers * attention + 3 * hidden * feed_forward,
        experts=3 * hidden * sparse * count * expert,
        copied=layers * copied,
    )


def _head_dim(text: ConfigTable) -> int:
    return int(text.get("head_dim") or text["hidden_size"] // text["num_attention_heads"])


def _bits(settings: ConfigTable) -> list[int]:
    """Of each group of quantized weights. It is empty if the method does not say."""
    groups = (group.get("weights") or {} for group in settings.get("config_groups", {}).values())
    found = [group.get("num_bits", 16) for group in groups]
    found = found or [settings.get("bits") or _BITS.get(str(settings.get("quant_method")))]
    return [bits for bits in found if bits]


def _exclusions(settings: ConfigTable) -> Iterator[str]:
    for name in _EXCLUSIONS:
        yield from settings.get(name) or ()
    for group in settings.get("config_groups", {}).values():
        if "Linear" not in group.get("targets", ()):
            yield "*"


def _rotary_bytes(text: ConfigTable) -> float:
    """Engines work out the angles of every position as they load, and count them as weights."""
    rope = text.get("rope_scaling") or text.get("rope_parameters") or {}
    positions = text.get("max_position_embeddings", 1 << 17)
    scaled = rope.get("factor", 1) * rope.get("original_max_position_embeddings", positions)
    copies = 4 if "mrope_section" in rope else 2
    return float(copies * max(positions, scaled) * _head_dim(text) * 4)


def _encoder_bytes(config: ConfigTable, width: int) -> float:
    """Generous: encoders differ too much to be counted."""
    if not is_multimodal(config):
        return 0
    tower = config["vision_config"]
    hidden = tower.get("embed_dim") or tower["hidden_size"]
    depth = tower.get("depth") or tower["num_hidden_layers"]
    decoder = (config | config.get("text_config", {}))["hidden_size"]
    projectors = 4 * (4 * hidden + decoder) ** 2
    return float((20 * depth * hidden**2 + projectors) * width)
