"""What to patch once each of vLLM's modules is imported."""

from . import arguments, dummy_weights, lifetime, shared_cache, versions, worker

ON_IMPORT = {
    "vllm": worker.patch_package,
    "vllm.engine.arg_utils": arguments.patch_arguments,
    "vllm.compilation.backends": shared_cache.patch_backend,
    "vllm.device_allocator.cumem": lifetime.patch_allocator,
    "vllm.model_executor.model_loader.dummy_loader": dummy_weights.patch_loader,
    "vllm.entrypoints.llm": lifetime.patch_frontend,
    "vllm.v1.engine.core_client": lifetime.patch_client,
    **dict.fromkeys(versions.WORKER_PHASES, worker.patch_worker),
}
