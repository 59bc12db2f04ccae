"""The feed-forward half of a layer: one gated MLP, or a mixture of them."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .config import ModelConfig
from .parallel import Group, Parallel
from .weights import ALL, Loader, length

MAX_EXPERT_ACTIVATIONS = 2**26


def swiglu(gate_up: Tensor) -> Tensor:
    gate, up = gate_up.chunk(2, dim=-1)
    return F.silu(gate).mul_(up)


class MLP:
    def __init__(self, name: str, config: ModelConfig, tp: Group, loader: Loader) -> None:
        own, hidden = tp.share(config.intermediate_size), config.hidden_size
        self.tp = tp
        self.gate_up = loader.column_parallel(
            {f"{name}.gate_proj": own, f"{name}.up_proj": own}, hidden, config.mlp_bias
        )
        self.down = loader.row_parallel(f"{name}.down_proj", hidden, own, config.mlp_bias)

    def __call__(self, x: Tensor) -> Tensor:
        return self.tp.all_reduce(self.down(swiglu(self.gate_up(x))))


class Experts:
    """A mixture of experts, spread over the ranks of all replicas as in vLLM.

    With expert parallelism a rank holds some whole experts, and without it a slice of each.

    Every local expert runs on every token, with weight zero where the router passed it over. That
    spends arithmetic to keep shapes independent of routing, as a CUDA graph needs, and makes the
    experts one wide MLP: two matmuls, with no token dropped.
    """

    def __init__(self, name: str, config: ModelConfig, parallel: Parallel, loader: Loader) -> None:
        self.config, self.parallel = config, parallel
        world, hidden = parallel.world, config.hidden_size
        if not parallel.expert_parallel:
            self.own, inner = slice(0, config.num_experts), world.share(config.expert_size)
        elif world.size <= config.num_experts:
            self.own, inner = world.share(config.num_experts), slice(0, config.expert_size)
        else:
            raise ValueError(f"{config.num_experts} experts are too few for {world.size} ranks")
        self.shape = (length(self.own), length(inner))

        self.router = loader.load(f"{name}.router.weight", (config.num_experts, hidden))
        gate_up, down = loader.empty(2, *self.shape, hidden), loader.empty(hidden, *self.shape)
        loader.fill(gate_up[0], f"{name}.experts.gate_proj", (self.own, inner))
        loader.fill(gate_up[1], f"{name}.experts.up_proj", (self.own, inner))
        loader.fill(down.transpose(0, 1), f"{name}.experts.down_proj", (self.own, ALL, inner))
        self.gate_up, self.down = gate_up.view(-1, hidden), down.view(hidden, -1)
        self.tile = max(1, MAX_EXPERT_ACTIVATIONS // self.gate_up.shape[0])

    def __call__(self, x: Tensor) -> Tensor:
        x = self.parallel.dp.all_gather(x)
        if x.shape[0] <= self.tile:
            mixed = self._mix(x)
        else:
            mixed = torch.cat([self._mix(tile) for tile in x.split(self.tile)])
        return self.parallel.tp.all_reduce(self.parallel.dp.reduce_scatter(mixed))

    def _mix(self, x: Tensor) -> Tensor:
        activations = swiglu(F.linear(x, self.gate_up))
        activations.view(-1, *self.shape).mul_(self._route(x)[:, self.own, None])
        return F.linear(activations, self.down)

    def _route(self, x: Tensor) -> Tensor:
        """Each token's weight for each expert."""
        logits = F.linear(x, self.router)
        if self.config.normalize_routing:
            best, chosen = logits.topk(self.config.experts_per_token, sorted=False)
            weights = best.softmax(-1)
        else:
            weights, chosen = logits.softmax(-1).topk(self.config.experts_per_token, sorted=False)
        return logits.zero_().scatter_(1, chosen, weights)
