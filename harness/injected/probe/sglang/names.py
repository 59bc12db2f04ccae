"""SGLang's names for a matrix's parameters."""

from __future__ import annotations

from typing import Any

#: Arguments that are parameters of a matrix, and the name that it has for each.
MATRIX_NAMES = {
    "tp_size": "tp",
    "pp_size": "pp",
    "dp_size": "dp",
    "dtype": "dtype",
    "mem_fraction_static": "gpu_memory_utilization",
    "max_running_requests": "max_num_seqs",
    "context_length": "max_model_len",
    "chunked_prefill_size": "max_num_batched_tokens",
}
EAGER = {"cuda_graph_backend_decode": "disabled", "cuda_graph_backend_prefill": "disabled"}


def as_params(arguments: dict[str, Any]) -> dict[str, Any]:
    """SGLang's arguments, by the names that a matrix has for them."""
    rest = dict(arguments)
    if rest.pop("enable_dp_attention", False) and "dp_size" in rest:
        rest["attn_dp_size"] = rest.pop("dp_size")
    params = {
        ours: rest.pop(theirs)
        for theirs, ours in MATRIX_NAMES.items()
        if rest.get(theirs, -1) != -1  # A chunk of -1 turns chunking off.
    }
    if rest.pop("disable_cuda_graph", False) or EAGER.items() <= rest.items():
        params["cuda_graph_sizes"] = "eager"
        rest = {name: value for name, value in rest.items() if name not in EAGER}
    return params | {f"engine_args.{name}": value for name, value in rest.items()}
