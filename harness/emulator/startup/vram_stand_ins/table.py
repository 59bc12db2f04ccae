"""Every stand-in. The manual's table is generated from these rows."""

from . import StandIn

_NVIDIA = (
    StandIn(
        "cudnn",
        "libcudnn",
        "",
        "It has NVIDIA's runtime linked in. Each convolution, batch norm, recurrent network or "
        "attention is one empty kernel that asks for no workspace.",
        note="cuDNN's workspaces are not counted, so convolutions and its other operations may "
        "need more on real GPUs.",
    ),
    StandIn(
        "nvcc",
        "nvcc",
        "",
        "A build takes minutes, and its kernels would never run. Every nvcc on the machine gives "
        "the version of PyTorch's CUDA, and refuses to build.",
        note="The emulator refused a build with nvcc, so the workload may have taken another path "
        "than on real GPUs.",
    ),
    StandIn(
        "nvidia-smi",
        "nvidia-smi",
        "",
        "It comes with the driver. This one answers `--query-gpu`, `--query-compute-apps`, `-L` "
        "and `topo -m` from the emulated NVML.",
    ),
)

_TORCH = (
    StandIn(
        "host-tensors",
        "libc10",
        "",
        "Linux refuses a tensor that is larger than the machine's memory, touched or not. Up to "
        "2 TiB, it gets address space instead.",
        note="A host tensor was larger than this machine's memory, and got only address space. "
        "A real machine may need that much.",
    ),
    StandIn(
        "torch-extensions",
        "torch.utils.cpp_extension",
        "torch.extensions",
        "It would compile an extension's C++ before it met nvcc's refusal. It is refused at once, "
        "unless it has been built before.",
    ),
    StandIn(
        "nvrtc-preload",
        "torch",
        "torch.nvrtc",
        "Some releases load NVRTC only if they find NVIDIA's runtime, and vLLM's allocator for "
        "sleep counts on that. It is loaded all the same.",
    ),
    StandIn(
        "pinned-copies",
        "torch._tensor",
        "torch.pinned_copies",
        "`pin_memory()` writes to every page of its copy. A tensor of 1 GiB or more that was "
        "never touched is pinned without copying.",
    ),
)

_LIBRARIES = (
    StandIn(
        "cuda-python",
        "cuda.bindings.runtime",
        "cuda_python.runtime_calls",
        "It has NVIDIA's runtime linked in, which cannot start on the emulated driver. Its calls "
        "go to the emulated runtime.",
    ),
    StandIn(
        "triton-autotuner",
        "triton.runtime.autotuner",
        "triton.autotuner",
        "It compiles each of a kernel's configs to time it, which takes many minutes for linear "
        "attention. Times mean nothing here, so it times only the first that fits the card, and "
        "takes that. The buffer that timing allocates is counted.",
    ),
    StandIn(
        "deep-gemm-kernels",
        "deep_gemm",
        "",
        "DeepGEMM compiles a kernel for each shape with nvcc. It gets an empty one. Its own C++ "
        "still runs, so what that allocates is counted.",
    ),
    StandIn(
        "flashinfer-kernels",
        "flashinfer.jit.core",
        "flashinfer.kernels",
        "FlashInfer compiles its kernels with nvcc. Each is an empty kernel instead. Python "
        "allocates their workspaces, so those are counted.",
    ),
    StandIn(
        "flashinfer-moe-gemm",
        "flashinfer.jit.core",
        "flashinfer.allocating_kernels",
        "The same for its CUTLASS and TensorRT-LLM kernels, whose C++ also allocates.",
        note="What FlashInfer's MoE and GEMM kernels allocate in C++ is not counted.",
    ),
    StandIn(
        "flashinfer-cubins",
        "flashinfer.jit.cubin_loader",
        "flashinfer.cubin_loader",
        "Its TensorRT-LLM kernels, the default on Blackwell, are loaded by a library that it "
        "compiles. Where that was not built, nothing is loaded.",
    ),
    StandIn(
        "flashinfer-query-counts",
        "flashinfer.prefill",
        "flashinfer.query_counts",
        "It checks the number of queries against a sum that a kernel should have made. The check "
        "passes.",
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
        "vllm-replayed-compile",
        "vllm.compilation.wrapper",
        "vllm_compile.replay",
        "Compiling takes half of a cold start. Where an earlier start compiled the same thing, its "
        "code is loaded, and the memory that compiling took is taken again.",
    ),
    StandIn(
        "vllm-replay-differed",
        "vllm.compilation.wrapper",
        "",
        "A replayed compile is checked against the recorded one, and is not used again if they "
        "differ.",
        note="A replayed compile did not take the memory that it had first taken, so the figures "
        "may not be those of a cold start. Run the case again, and it will compile.",
    ),
    StandIn(
        "vllm-repeated-layers",
        "vllm.compilation.backends",
        "vllm_layers.repeated",
        "It prepares each layer for compiling, only to find that it has compiled its like. Once "
        "it has found that, further such layers get the same code at once.",
    ),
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
    StandIn(
        "vllm-draft-counts",
        "vllm.v1.worker.gpu.model_runner",
        "vllm.draft_counts",
        "It also counts each request's drafted tokens in a kernel. Each has as many as were "
        "scheduled.",
    ),
    StandIn(
        "vllm-rejection-sampler",
        "vllm.v1.sample.rejection_sampler",
        "vllm.rejection_sampler",
        "A kernel decides which of a draft's tokens are accepted. None is.",
    ),
    StandIn(
        "vllm-draft-tokens",
        "vllm.v1.worker.gpu_model_runner",
        "vllm.draft_tokens",
        "Kernels choose a draft's tokens, and count those accepted. Each token is 0, and each "
        "request gains one a step.",
    ),
    StandIn(
        "vllm-encoder-sizes",
        "vllm.model_executor.model_loader.base_loader",
        "vllm.encoder_sizes",
        "A multimodal encoder works out its images' sizes on the GPU. Its arithmetic on small "
        "integer tensors is done on the host.",
    ),
    StandIn(
        "vllm-adapter-counts",
        "vllm.lora.ops.triton_ops.lora_kernel_metadata",
        "vllm.adapter_counts",
        "LoRA counts each adapter's tokens on the GPU, with `torch.unique`. The host counts them.",
    ),
    StandIn(
        "vllm-mamba-offsets",
        "vllm.v1.attention.backends.mamba_attn",
        "vllm.state_offsets",
        "Mamba layers cut a batch into chunks by sums taken on the GPU. The host takes them.",
    ),
    StandIn(
        "vllm-mamba2-offsets",
        "vllm.v1.attention.backends.mamba2_attn",
        "vllm.state_offsets",
        "The same for Mamba-2.",
    ),
    StandIn(
        "vllm-delta-net-offsets",
        "vllm.v1.attention.backends.gdn_attn",
        "vllm.state_offsets",
        "The same for Gated DeltaNet.",
    ),
    StandIn(
        "vllm-fla-chunks",
        "vllm.third_party.flash_linear_attention.ops.index",
        "fla.chunk_counts",
        "Linear attention counts each prompt's chunks on the GPU, and lists them in host memory. "
        "The host counts them.",
    ),
    StandIn(
        "vllm-early-fla-chunks",
        "vllm.model_executor.layers.fla.ops.index",
        "fla.chunk_counts",
        "The same, where earlier releases keep it.",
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
        "sglang-fla-chunks",
        "sglang.kernels.ops.attention.fla.index",
        "fla.chunk_counts",
        "Its own copy of linear attention counts chunks as vLLM's does. The host counts them.",
    ),
    StandIn(
        "sglang-cache-scales",
        "sglang.srt.layers.quantization.kv_cache",
        "sglang.cache_scales",
        "With fp8 weights, it compares the KV cache's scales on the GPU, and asserts on the "
        "outcome. They count as unset.",
    ),
    StandIn(
        "sglang-accepted-tokens",
        "sglang.srt.speculative.eagle_worker_common",
        "sglang.accepted_tokens",
        "A kernel decides which of a draft's tokens are accepted. None is, so each request gains "
        "one token a step.",
    ),
    StandIn(
        "sglang-request-lengths",
        "sglang.srt.managers.overlap_utils",
        "sglang.request_lengths",
        "With a draft, it passes each request's length to the next step on the GPU. The host "
        "passes it.",
    ),
    StandIn(
        "sglang-tokens",
        "sglang.srt.managers.scheduler",
        "sglang.tokens",
        "Sampled token ids are whatever the memory last held, and one outside the vocabulary ends "
        "its request. They are set to 0.",
    ),
)

STAND_INS = (*_NVIDIA, *_TORCH, *_LIBRARIES, *_VLLM, *_SGLANG)
