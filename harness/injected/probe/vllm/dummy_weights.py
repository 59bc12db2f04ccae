"""Where vLLM learns of a model from its weights, tells it the same of dummy ones."""

from __future__ import annotations

import os
from types import ModuleType
from typing import Any

from ..protocol import AS_CHECKPOINT_VARIABLE
from ..recorder import guarded
from ..wrapping import before


@guarded
def patch_loader(module: ModuleType) -> None:
    if os.environ.get(AS_CHECKPOINT_VARIABLE):
        before(module.DummyModelLoader, "load_weights", _keep_draft_head)


@guarded
def _keep_draft_head(loader: Any, model: Any, *args: Any, **kwargs: Any) -> None:
    """vLLM drops an EAGLE draft's head for the model's, unless it has loaded one for it."""
    config = getattr(model, "config", None)
    tokens = getattr(config, "draft_vocab_size", None)
    # A head over fewer tokens can only be the draft's own.
    if hasattr(model, "has_own_lm_head") and tokens not in (None, getattr(config, "vocab_size", 0)):
        model.has_own_lm_head = True
