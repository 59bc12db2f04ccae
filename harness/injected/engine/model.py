"""One rank's shard of a decoder-only transformer."""

from collections.abc import Sequence

import torch.nn.functional as F
from torch import Tensor

from .attention import Attention, Rotation, local_heads
from .batch import Batch
from .cache import BLOCK_SIZE, LayerCache
from .config import ModelConfig
from .feedforward import MLP, Experts
from .parallel import Group, Parallel
from .weights import Loader, length


class VocabEmbedding:
    """A matrix with a row per token, split by row among tensor-parallel ranks."""

    def __init__(self, name: str, config: ModelConfig, tp: Group, loader: Loader) -> None:
        self.tp, self.size = tp, config.vocab_size
        # An all-gather needs equal shards, so the last one may end in padding.
        rows = -(-self.size // tp.size)
        self.first = rows * tp.rank
        own = slice(self.first, min(self.first + rows, self.size))
        self.weight = loader.empty(rows, config.hidden_size).zero_()
        loader.fill(self.weight[: length(own)], f"{name}.weight", (own,))

    def embed(self, token_ids: Tensor) -> Tensor:
        if self.tp.size == 1:
            return F.embedding(token_ids, self.weight)
        rows = token_ids - self.first
        nearest = rows.clamp(0, self.weight.shape[0] - 1)
        elsewhere = (rows != nearest).unsqueeze(1)
        return self.tp.all_reduce(F.embedding(nearest, self.weight).masked_fill_(elsewhere, 0))

    def project(self, hidden: Tensor) -> Tensor:
        shards = self.tp.all_gather(F.linear(hidden, self.weight))
        by_token = shards.view(self.tp.size, hidden.shape[0], -1).transpose(0, 1)
        return by_token.flatten(1)[:, : self.size]


class Layer:
    def __init__(self, index: int, config: ModelConfig, parallel: Parallel, loader: Loader) -> None:
        name, hidden, eps = f"layers.{index}", config.hidden_size, config.norm_eps
        self.residual_scale = config.residual_scale
        self.attention_norm = loader.norm(f"{name}.input_layernorm", hidden, eps)
        self.attention = Attention(f"{name}.self_attn", config, parallel.tp, loader)
        self.mlp_norm = loader.norm(f"{name}.post_attention_layernorm", hidden, eps)
        self.mlp = (
            Experts(f"{name}.mlp", config, parallel, loader)
            if index in config.expert_layers
            else MLP(f"{name}.mlp", config, parallel.tp, loader)
        )

    def update_(self, x: Tensor, batch: Batch, rotation: Rotation, cache: LayerCache) -> None:
        scale = self.residual_scale
        x.add_(self.attention(self.attention_norm(x), batch, rotation, cache), alpha=scale)
        x.add_(self.mlp(self.mlp_norm(x)), alpha=scale)


class Model:
    """Plain objects rather than `nn.Module`s: nothing here trains, and each call costs less."""

    def __init__(self, config: ModelConfig, parallel: Parallel, loader: Loader) -> None:
        self.config, self.parallel = config, parallel
        self.device, self.dtype = loader.device, loader.dtype
        _, kv_heads = local_heads(config, parallel.tp)
        self.block_shape = (BLOCK_SIZE, 2 * length(kv_heads), config.head_dim)

        self.frequencies = Rotation.frequencies(config, self.device)
        self.embedding = VocabEmbedding("embed_tokens", config, parallel.tp, loader)
        self.layers = [Layer(index, config, parallel, loader) for index in range(config.num_layers)]
        self.norm = loader.norm("norm", config.hidden_size, config.norm_eps)
        self.head = (
            self.embedding
            if config.tied_embeddings
            else VocabEmbedding("lm_head", config, parallel.tp, loader)
        )

    def forward(self, batch: Batch, caches: Sequence[LayerCache]) -> Tensor:
        """The final hidden state of every token."""
        return self._through(range(len(self.layers)), batch, caches)

    def warm_up(self, batch: Batch, caches: Sequence[LayerCache]) -> None:
        """Launch every kernel that `forward` would. Layers of a kind share their shapes."""
        one_of_each = {type(layer.mlp): index for index, layer in enumerate(self.layers)}
        self._through(list(one_of_each.values()), batch, caches)

    def logits(self, hidden: Tensor) -> Tensor:
        return self.head.project(hidden).div_(self.config.logits_divisor)

    def _through(self, layers: Sequence[int], batch: Batch, caches: Sequence[LayerCache]) -> Tensor:
        rotation = Rotation.at(batch.positions, self.frequencies, self.dtype)
        x = self.embedding.embed(batch.token_ids).mul_(self.config.embedding_scale)
        for index in layers:
            self.layers[index].update_(x, batch, rotation, caches[index])
        return self.norm(x)
