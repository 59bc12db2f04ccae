"""What to patch once each of SGLang's modules is imported."""

from . import arguments, capture, failures, scheduler

ON_IMPORT = {
    "sglang": scheduler.patch_package,
    "sglang.srt.server_args": arguments.patch_arguments,
    "sglang.srt.utils.watchdog": failures.patch_watchdog,
    "sglang.srt.managers.scheduler": scheduler.patch_scheduler,
    "sglang.srt.managers.scheduler_components.weight_updater": scheduler.patch_sleep,
    "sglang.srt.model_executor.model_runner": scheduler.patch_runner,
    "sglang.srt.model_executor.runner.base_cuda_graph_runner": capture.patch_runners,
}
