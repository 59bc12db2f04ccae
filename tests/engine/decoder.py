"""Small models, and a plain forward pass over them that shares no code with the engine."""

import torch
import torch.nn.functional as F

BASE = {
    "vocab_size": 101,
    "max_position_embeddings": 128,
    "num_hidden_layers": 2,
    "hidden_size": 64,
    "intermediate_size": 50,
    "num_attention_heads": 8,
    "num_key_value_heads": 2,
    "rope_theta": 500.0,
    "rms_norm_eps": 1e-5,
}
MIXTURE = {"num_local_experts": 6, "num_experts_per_tok": 2}
QWEN_MIXTURE = {"num_experts": 6, "num_experts_per_tok": 2, "moe_intermediate_size": 22}
FAMILIES = {
    "llama": {"attention_bias": True, "mlp_bias": True},
    "qwen2": {"tie_word_embeddings": True},
    "qwen3": {"head_dim": 16},
    "mixtral": MIXTURE,
    "qwen3_moe": {**QWEN_MIXTURE, "norm_topk_prob": False, "mlp_only_layers": [0]},
    "granitemoe": {
        **MIXTURE,
        "tie_word_embeddings": True,
        "attention_multiplier": 0.2,
        "embedding_multiplier": 12.0,
        "residual_multiplier": 0.22,
        "logits_scaling": 6.0,
    },
}


class PlainDecoder:
    """A whole sequence at once: no cache, no fusion, no sharding, one expert at a time."""

    def __init__(self, family):
        self.family = family
        self.config = {**BASE, "model_type": family, **FAMILIES[family]}
        self.parameters = {}
        self.generator = torch.Generator().manual_seed(0)
        self.logits([0])  # Draws each parameter as it is first used.

    def checkpoint(self, into, name, index):
        into.copy_(self.parameters[name][index])

    def parameter(self, name, *shape):
        if name not in self.parameters:
            drawn = torch.randn(shape, generator=self.generator) / shape[-1] ** 0.5
            self.parameters[name] = drawn + name.endswith("norm.weight")
        return self.parameters[name]

    def linear(self, name, x, outputs, bias=False):
        y = x @ self.parameter(f"{name}.weight", outputs, x.shape[-1]).T
        return y + self.parameter(f"{name}.bias", outputs) if bias else y

    def norm(self, name, x):
        scale = (x.square().mean(-1, keepdim=True) + self.config["rms_norm_eps"]).rsqrt()
        return x * scale * self.parameter(f"{name}.weight", x.shape[-1])

    def rotate(self, x):
        tokens, _, dim = x.shape
        frequencies = self.config["rope_theta"] ** (-torch.arange(0, dim, 2) / dim)
        angles = torch.outer(torch.arange(tokens), frequencies)[:, None]
        turned = torch.complex(*x.chunk(2, -1)) * torch.polar(torch.ones_like(angles), angles)
        return torch.cat([turned.real, turned.imag], -1)

    def attention(self, name, x):
        config, (tokens, hidden) = self.config, x.shape
        heads, kv_heads = config["num_attention_heads"], config["num_key_value_heads"]
        dim, bias = config.get("head_dim", hidden // heads), config.get("attention_bias")
        q, k, v = (
            self.linear(f"{name}.{part}_proj", x, count * dim, bias or self.family == "qwen2").view(
                tokens, count, dim
            )
            for part, count in (("q", heads), ("k", kv_heads), ("v", kv_heads))
        )
        if self.family.startswith("qwen3"):
            q, k = self.norm(f"{name}.q_norm", q), self.norm(f"{name}.k_norm", k)
        k, v = (part.repeat_interleave(heads // kv_heads, 1) for part in (self.rotate(k), v))
        scores = torch.einsum("qhd,khd->hqk", self.rotate(q), k)
        scores *= config.get("attention_multiplier", dim**-0.5)
        scores.masked_fill_(torch.ones(tokens, tokens).triu(1).bool(), -torch.inf)
        attended = torch.einsum("hqk,khd->qhd", scores.softmax(-1), v)
        return self.linear(f"{name}.o_proj", attended.flatten(1), hidden, bias)

    def mlp(self, name, x):
        inner, bias = self.config["intermediate_size"], self.config.get("mlp_bias")
        gate = F.silu(self.linear(f"{name}.gate_proj", x, inner, bias))
        up = self.linear(f"{name}.up_proj", x, inner, bias)
        return self.linear(f"{name}.down_proj", gate * up, x.shape[-1], bias)

    def mixture(self, name, x, count):
        config, hidden = self.config, x.shape[-1]
        inner = config.get("moe_intermediate_size", config["intermediate_size"])
        gate = self.parameter(f"{name}.experts.gate_proj", count, inner, hidden)
        up = self.parameter(f"{name}.experts.up_proj", count, inner, hidden)
        down = self.parameter(f"{name}.experts.down_proj", count, hidden, inner)
        routing = self.linear(f"{name}.router", x, count).softmax(-1)
        weights, chosen = routing.topk(config["num_experts_per_tok"])
        if config.get("norm_topk_prob", True):
            weights /= weights.sum(-1, keepdim=True)
        mixed = torch.zeros_like(x)
        for expert in range(count):
            rows, places = torch.where(chosen == expert)
            y = (F.silu(x[rows] @ gate[expert].T) * (x[rows] @ up[expert].T)) @ down[expert].T
            mixed[rows] += weights[rows, places, None] * y
        return mixed

    def logits(self, token_ids):
        config = self.config
        embedding = self.parameter(
            "embed_tokens.weight", config["vocab_size"], config["hidden_size"]
        )
        x = embedding[token_ids] * config.get("embedding_multiplier", 1)
        residual = config.get("residual_multiplier", 1)
        experts = config.get("num_local_experts") or config.get("num_experts")
        for layer in range(config["num_hidden_layers"]):
            name = f"layers.{layer}"
            normed = self.norm(f"{name}.input_layernorm", x)
            x = x + residual * self.attention(f"{name}.self_attn", normed)
            normed = self.norm(f"{name}.post_attention_layernorm", x)
            if experts and layer not in config.get("mlp_only_layers", ()):
                x = x + residual * self.mixture(f"{name}.mlp", normed, experts)
            else:
                x = x + residual * self.mlp(f"{name}.mlp", normed)
        head = "embed_tokens" if config.get("tie_word_embeddings") else "lm_head"
        logits = self.linear(head, self.norm("norm", x), config["vocab_size"])
        return logits / config.get("logits_scaling", 1)
