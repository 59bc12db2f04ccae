"""What to patch once each of vLLM's modules is imported."""

from . import arguments, versions, worker

ON_IMPORT = {
    "vllm": worker.patch_package,
    "vllm.engine.arg_utils": arguments.patch_arguments,
    **dict.fromkeys(versions.WORKER_PHASES, worker.patch_worker),
}
