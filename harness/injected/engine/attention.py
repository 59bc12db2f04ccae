"""Grouped-query attention over the paged cache, split by head among tensor-parallel ranks.

Every call suits PyTorch's memory-efficient kernel, which never stores the score matrix and is the
only fused one on a T4 or in float32. It lacks `enable_gqa`, so heads are grouped through views.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from .batch import Batch, Decodes, Prefill
from .cache import BLOCK_SIZE, LayerCache, blocks_for
from .config import ModelConfig
from .parallel import Group
from .weights import Loader, length

MAX_MASK_ELEMENTS = 2**25


def queries_per_tile(context: int) -> int:
    """How many queries attend at once to this many cached tokens, which bounds their mask."""
    return max(1, MAX_MASK_ELEMENTS // context)


@dataclass(frozen=True)
class Rotation:
    """The rotary embedding of one batch, computed once for all layers."""

    cos: Tensor
    signed_sin: Tensor

    @classmethod
    def at(cls, positions: Tensor, frequencies: Tensor, dtype: torch.dtype) -> "Rotation":
        angles = positions.view(-1, 1, 1) * frequencies
        return cls(angles.cos().to(dtype), angles.sin().to(dtype))

    @staticmethod
    def frequencies(config: ModelConfig, device: torch.device) -> Tensor:
        exponents = torch.arange(0, config.head_dim, 2, device=device) / config.head_dim
        half = torch.pow(config.rope_theta, -exponents)
        # Negating the first half gives the sines the sign of `rotate_half` and keeps the cosines.
        return torch.cat([-half, half])

    def apply_(self, heads: Tensor) -> None:
        swapped = heads.roll(heads.shape[-1] // 2, -1)
        heads.mul_(self.cos).addcmul_(swapped, self.signed_sin)


def local_heads(config: ModelConfig, tp: Group) -> tuple[slice, slice]:
    """This rank's query heads and KV heads. With more ranks than KV heads, ranks repeat one."""
    heads, kv_heads = config.num_heads, config.num_kv_heads
    if heads % tp.size or (kv_heads % tp.size and tp.size % kv_heads):
        raise ValueError(
            f"tp={tp.size} cannot split {heads} attention heads with {kv_heads} KV heads evenly"
        )
    first = kv_heads * tp.rank // tp.size
    return tp.share(heads), slice(first, first + max(1, kv_heads // tp.size))


class Attention:
    def __init__(self, name: str, config: ModelConfig, tp: Group, loader: Loader) -> None:
        heads, kv_heads = local_heads(config, tp)
        self.tp = tp
        self.heads, self.kv_heads = length(heads), length(kv_heads)
        self.head_dim = dim = config.head_dim
        self.scale = config.attention_scale

        q, kv = (slice(part.start * dim, part.stop * dim) for part in (heads, kv_heads))
        self.qkv = loader.column_parallel(
            {f"{name}.q_proj": q, f"{name}.k_proj": kv, f"{name}.v_proj": kv},
            config.hidden_size,
            config.qkv_bias,
        )
        self.out = loader.row_parallel(f"{name}.o_proj", config.hidden_size, q, config.output_bias)
        self.qk_norms = [
            loader.norm(f"{name}.{norm}", dim, config.norm_eps)
            for norm in (("q_norm", "k_norm") if config.qk_norm else ())
        ]

    def __call__(self, x: Tensor, batch: Batch, rotation: Rotation, cache: LayerCache) -> Tensor:
        tokens = x.shape[0]
        qkv = self.qkv(x).view(tokens, -1, self.head_dim)
        q, kv = qkv[:, : self.heads], qkv[:, self.heads :]
        if self.qk_norms:
            for heads, norm in zip((q, kv[:, : self.kv_heads]), self.qk_norms, strict=True):
                heads.copy_(norm(heads))
        rotation.apply_(qkv[:, : self.heads + self.kv_heads])
        cache.write(batch.slots, kv)

        # [token, KV head, query head of that KV head, head_dim]
        q = q.view(tokens, self.kv_heads, -1, self.head_dim)
        parts = [self._decode(q[group.rows], group, cache) for group in batch.decodes]
        for chunk in batch.prefills:
            parts += self._prefill(q[chunk.rows], kv[chunk.rows], chunk, cache)
        if padding := tokens - sum(part.shape[0] for part in parts):
            parts.append(q.new_zeros(padding, *q.shape[1:]))
        attended = parts[0] if len(parts) == 1 else torch.cat(parts)
        return self.tp.all_reduce(self.out(attended.reshape(tokens, -1)))

    def _decode(self, q: Tensor, group: Decodes, cache: LayerCache) -> Tensor:
        # The query heads that share a KV head stand in for a sequence of queries.
        kv = cache.read(group.block_ids).view(q.shape[0], -1, 2 * self.kv_heads, self.head_dim)
        k, v = kv.transpose(1, 2).chunk(2, dim=1)
        return F.scaled_dot_product_attention(q, k, v, group.mask, scale=self.scale)

    def _prefill(
        self, q: Tensor, kv: Tensor, chunk: Prefill, cache: LayerCache
    ) -> Iterator[Tensor]:
        if chunk.start == 0:
            yield self._attend(q, kv, mask=None)
            return
        # `is_causal` aligns the first query with the first key, so later chunks need a mask.
        context = cache.read(chunk.block_ids).flatten(0, 1)
        position = chunk.start
        for tile in q.split(queries_per_tile(context.shape[0])):
            end = position + tile.shape[0]
            # Whole blocks keep the mask's rows aligned, which saves PyTorch a padded copy.
            keys = blocks_for(end) * BLOCK_SIZE
            mask = q.new_full((tile.shape[0], keys), -torch.inf).triu_(position + 1)
            yield self._attend(tile, context[:keys], mask)
            del mask
            position = end

    def _attend(self, q: Tensor, kv: Tensor, mask: Tensor | None) -> Tensor:
        # KV heads stand in for a batch, and each is shown to its query heads without a copy.
        k, v = kv.transpose(0, 1).unsqueeze(1).expand(-1, q.shape[2], -1, -1).chunk(2)
        attended = F.scaled_dot_product_attention(
            q.permute(1, 2, 0, 3), k, v, mask, is_causal=mask is None, scale=self.scale
        )
        return attended.permute(2, 0, 1, 3)
