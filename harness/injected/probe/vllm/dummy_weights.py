"""Where vLLM would take other memory for dummy weights, has it load them as a checkpoint's."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from ..protocol import AS_CHECKPOINT_VARIABLE
from ..recorder import guarded
from ..wrapping import around, before


@guarded
def patch_loader(module: ModuleType) -> None:
    if not os.environ.get(AS_CHECKPOINT_VARIABLE):
        return
    before(module.DummyModelLoader, "load_weights", _keep_draft_head)
    if hasattr(module, "materialize_meta_tensor"):  # 0.19. Later loaders go by layer themselves.
        layerwise = sys.modules["vllm.model_executor.model_loader.reload.layerwise"]
        steps = (layerwise.get_layerwise_info, layerwise._layerwise_process)
        around(module.DummyModelLoader, "load_weights", functools.partial(_by_layer, *steps))


def _by_layer(
    state_of: Callable[[Any], Any],
    quantize: Callable[[Any, Any], None],
    call: Callable[..., Any],
    loader: Any,
    model: Any,
    *args: Any,
    **kwargs: Any,
) -> Any:
    """A checkpoint is quantized a layer at a time, and so is never on the GPU at full width."""
    for layer in model.modules():
        if (state := state_of(layer)).can_load():
            quantize(layer, state)
    return call(loader, model, *args, **kwargs)


@guarded
def _keep_draft_head(loader: Any, model: Any, *args: Any, **kwargs: Any) -> None:
    """vLLM drops an EAGLE draft's head for the model's, unless it has loaded one for it."""
    config = getattr(model, "config", None)
    tokens = getattr(config, "draft_vocab_size", None)
    # A head over fewer tokens can only be the draft's own.
    if hasattr(model, "has_own_lm_head") and tokens not in (None, getattr(config, "vocab_size", 0)):
        model.has_own_lm_head = True
