"""Every stand-in. The manual's table is generated from these rows."""

from . import StandIn

_TORCH: tuple[StandIn, ...] = ()

_LIBRARIES = (
    StandIn(
        "cuda-python",
        "cuda.bindings.runtime",
        "cuda_python.runtime_calls",
        "It has NVIDIA's runtime linked in, which cannot start on the emulated driver. Its calls "
        "go to the emulated runtime.",
    ),
    StandIn(
        "flashinfer-kernels",
        "flashinfer.jit.core",
        "flashinfer.kernels",
        "FlashInfer compiles its kernels with nvcc. Each is an empty kernel instead. Python "
        "allocates their workspaces, so those are counted.",
    ),
    StandIn(
        "flashinfer-exchange",
        "flashinfer.comm.mnnvl",
        "flashinfer.exchange",
        "Its ranks swap Python objects over NCCL, which moves no data here. They use the process "
        "group's store.",
    ),
)

_VLLM = (
    StandIn(
        "vllm-sampler",
        "vllm.v1.sample.sampler",
        "vllm.sampler",
        "Sampled token ids are whatever the memory last held, and a tokenizer fails on some of "
        "those. They are set to 0.",
    ),
    StandIn(
        "vllm-token-counts",
        "vllm.v1.worker.gpu.model_runner",
        "vllm.token_counts",
        "The second model runner counts each request's new tokens in a kernel, so no request "
        "would end. Each gets one token a step.",
    ),
)

_SGLANG = (
    StandIn(
        "sglang-kernels",
        "sglang.kernels.jit.utils.compile.loader",
        "sglang.kernels",
        "SGLang compiles its small kernels with nvcc. Each is an empty kernel instead.",
    ),
    StandIn(
        "sglang-all-reduce",
        "sglang.kernels.ops.communication.all_reduce",
        "sglang.all_reduce",
        "With NVLink, its all-reduce is made of compiled classes. Python allocates their "
        "workspaces, so those are counted.",
    ),
    StandIn(
        "sglang-peer-access",
        "sglang.srt.distributed.device_communicators.custom_all_reduce_utils",
        "sglang.peer_access",
        "It assumes that GPUs reach each other's memory, or tests that with kernels. It asks the "
        "driver instead, as with `SGLANG_SKIP_P2P_CHECK=1`, which real cards without it need.",
    ),
    StandIn(
        "sglang-tokens",
        "sglang.srt.managers.scheduler",
        "sglang.tokens",
        "Sampled token ids are whatever the memory last held, and one outside the vocabulary ends "
        "its request. They are set to 0.",
    ),
)

STAND_INS = (*_TORCH, *_LIBRARIES, *_VLLM, *_SGLANG)
