"""Stand-ins for SGLang."""

from __future__ import annotations

import sys
from typing import Any

from .kernels import EmptyKernels, Used, store


class _Kernels(EmptyKernels):
    """Nearly all write into tensors that Python made. These are the ones that return something."""

    def all_reduce(self, group: Any, tensor: Any, algorithm: str, graph: Any, *_: Any) -> Any:
        self._launch()
        in_place = graph is not None and algorithm == "2shot_pull"
        return tensor if in_place else sys.modules["torch"].empty_like(tensor)

    def get_max_occupancy(self) -> int:
        return 1


def kernels(loader: Any, used: Used) -> None:
    loader.load_jit = lambda *arguments, **options: _Kernels(used)


def all_reduce(module: Any, used: Used) -> None:
    """Python allocates the workspaces. These classes only hold pointers to them."""

    class Plane:
        def __init__(self, rank: int, world_size: int, **options: Any) -> None:
            used()
            vars(self).update(options, rank=rank, world_size=world_size)

    class Communicator:
        def __init__(self, push: Any = None, pull: Any = None) -> None:
            self.push, self.pull = push, pull
            self.rank, self.world_size = (push or pull).rank, (push or pull).world_size

        def set_pull_blocks(self, blocks: int | None) -> None:
            pass

        set_pull_multicast_blocks = set_pull_blocks

    class IPCManager:
        def batch_get_handles(self, pointers: list[int]) -> list[tuple[list[int], int]]:
            return [([], pointer) for pointer in pointers]

        def batch_open_handles(self, handles: list[tuple[list[int], int]]) -> list[int]:
            return [pointer for _, pointer in handles]

        def destroy(self) -> None:
            pass

    module.PushPlane = module.PullPlane = Plane
    module.Communicator, module.IPCManager = Communicator, IPCManager


def peer_access(module: Any, used: Used) -> None:
    def can_p2p(rank: int, world_size: int) -> bool:
        used()
        reaches = sys.modules["torch"].cuda.can_device_access_peer
        return all(reaches(rank, peer) for peer in range(world_size) if peer != rank)

    module.can_p2p = can_p2p


def tokens(module: Any, used: Used) -> None:
    original = module.Req.update_finish_state

    def update_finish_state(request: Any, new_accepted_len: int = 1) -> Any:
        used()
        for back in range(1, min(new_accepted_len, len(request.output_ids)) + 1):
            request.output_ids[-back] = 0
        return original(request, new_accepted_len)

    module.Req.update_finish_state = update_finish_state


def accepted_tokens(module: Any, used: Used) -> None:
    original = module.run_eagle_verify

    def run_eagle_verify(batch: Any, *arguments: Any, **options: Any) -> Any:
        from .indices import on_host

        used()
        lengths = on_host(batch.seq_lens) + 1
        result = original(batch, *arguments, **options)
        store(result.accept_lens, 1)
        store(result.new_seq_lens, lengths)
        return result

    module.run_eagle_verify = run_eagle_verify


def request_lengths(module: Any, used: Used) -> None:
    from .indices import compute_indices

    for name in ("publish", "resolve_seq_lens_cpu"):
        compute_indices(module.FutureMap, name, used)


def cache_scales(module: Any, used: Used) -> None:
    original = module.BaseKVCacheMethod.process_weights_after_loading

    def process_weights_after_loading(method: Any, layer: Any) -> None:
        used()
        torch, on_gpu = sys.modules["torch"], (layer.k_scale, layer.v_scale)
        unset = torch.nn.Parameter(torch.tensor(-1.0, device="cpu"), requires_grad=False)
        layer.k_scale = layer.v_scale = unset
        original(method, layer)
        layer.k_scale, layer.v_scale = on_gpu

    module.BaseKVCacheMethod.process_weights_after_loading = process_weights_after_loading
