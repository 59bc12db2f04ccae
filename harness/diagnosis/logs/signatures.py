"""The messages that name a memory failure, and those that only sound like one.

Case and white space do not count. Where two rows match one line, the upper row wins.
"""

from dataclasses import dataclass
from enum import IntEnum

from harness.results.failure import Phase
from harness.status import FailureKind


class Weight(IntEnum):
    #: Names what ran out.
    SURE = 0
    #: Often the echo of a clearer message, which then wins.
    VAGUE = 1
    #: Has causes other than memory, so an earlier error of any kind wins too.
    HINT = 2


@dataclass(frozen=True)
class Signature:
    kind: FailureKind
    #: Alternatives, separated by "|".
    phrases: str
    #: A pattern that the line must match too, in lower case and without white space.
    needs: str = ""
    #: Whether the last frames of the traceback may match it instead.
    in_frames: bool = False
    phase: Phase = "unknown"
    weight: Weight = Weight.SURE
    doubt: str | None = None
    #: Reports a death, whatever level it is logged at and whoever retries.
    final: bool = False


MAYBE_PINNED = (
    "The driver does not say what ran out. The same words are used for pinned host memory, which "
    "is scarce under WSL; a traceback or a run under the harness would tell."
)
_MAYBE_NOT_OOM = (
    "The process got SIGKILL, and the log does not say from whom. The kernel's OOM killer is the "
    "usual sender, but timeouts and cancelled jobs look the same; check dmesg."
)
_MAYBE_NOT_SHM = (
    "A bus error usually means a full /dev/shm, but a truncated mapped file gives one too."
)
_MAYBE_MISMATCH = (
    "The library failed to start. A full GPU is the usual cause; a version mismatch is the other."
)
_WHICH_MEMORY = "The message does not say which memory ran out."
_RETRACTED = (
    "SGLang's KV cache filled and requests were put back in the queue, which is not a failure."
)

_MAYBE_NOT_PINNED = (
    "The error has another name, but came from pinning host memory, which fails this way when the "
    "buffer is too large or too much is locked already."
)
_MAYBE_NO_ALGORITHM = (
    "cuDNN says this when no algorithm's workspace fits, but also for an unsupported shape or a "
    "version mismatch."
)
_MAYBE_EARLIER_ERROR = (
    "cuBLAS also says this after an earlier CUDA error, such as a kernel's assertion; "
    "CUDA_LAUNCH_BLOCKING=1 would show one."
)
_MAYBE_NOT_MEMORY = "The engine only guesses that memory is the cause; its first error would tell."
_NCCL_HIDES = "The CUDA error that NCCL met may be an OOM. With NCCL_DEBUG=WARN it would say."

#: In the last frames of a traceback, these show that the allocation was of pinned host memory.
PINNING = (
    r"pin_memory(?!=false)|pinmemorythread|pinned|hostalloc|mallochost|hostregister|cpu_cache"
    r"|cpu_backup|offload_to_cpu|pool_host|host_kv_cache"
)
_GPU = r"cuda|hip|gpu|nccl|triton|rocm|xpu|cublas|cudnn|accelerator|device|nvrm|\.cu$"
_RAISED = r"error|exception|fatal|fail|abort|what\(\)"
_SHM = r"/dev/shm|shm_|shared_?mem|</torch_|/psm_|shmutils"
_V, _H = Weight.VAGUE, Weight.HINT

# fmt: off
SIGNATURES = (
    # Not failures, or not of memory
    Signature("not_memory", "Decode out of memory happened|KV cache pool is full. Retract",
              phase="serve", doubt=_RETRACTED),
    Signature("not_memory", "out of resource: shared memory|out of resource: tensor memory|"
              "No valid triton configs|No available shared memory broadcast block"),
    Signature("not_memory", "memory allocation failed with OOM on device|"
              "memory mapping failed with OOM on device|"
              "Device memory is insufficient to use tactic"),
    Signature("not_memory", "unhandled cuda error", doubt=_NCCL_HIDES,
              needs="^(?!.*(memory|alloc))"),

    # An engine's own checks
    Signature("kv_cache_too_small", "KVCacheTooSmall:", phase="kv_cache"),
    Signature("kv_cache_too_small", "No available memory for the cache blocks|"
              "is larger than the maximum number of tokens that can be stored in KV cache|"
              "larger than the available KV cache memory|To serve at least one request with|"
              "Cannot auto-fit max_model_len", phase="kv_cache"),                           # vLLM
    Signature("kv_cache_too_small", "Not enough memory. Please try to increase|"
              "leave no GPU memory for the KV cache", phase="kv_cache"),                  # SGLang
    Signature("kv_cache_too_small", "Impossible to fit in any sequence in kvCache|"
              "must be large enough to process at least 1 sequence|"
              "maxTokensInPagedKvCache must be", phase="kv_cache"),                 # TensorRT-LLM
    Signature("kv_cache_too_small", "exceeds available Mamba cache blocks|"
              "Not enough GPU memory for hybrid|state cache is too small to serve|"
              "cannot fit ONE worst-case request|Memory pool size is too small",
              phase="kv_cache"),                                                    # vLLM, SGLang
    Signature("kv_cache_too_small", "AssertionError", needs="assertnum_cache_lines>=batch",
              in_frames=True, phase="capture"),                        # vLLM, before it checked
    # The GPU has room, but the engine's own cache is full
    Signature("kv_cache_too_small", "out of memory. Try to lower your batch size|"
              "Prefill out of memory|Decode out of memory. Try|alloc_req_slots runs out of memory|"
              "Out of memory. Please set a smaller number for|Not enough space for mamba|"
              "Can not alloc mamba cache|failed to allocate logical KV slots|"
              "Out of memory even after retracting all other requests|"
              "No space left for only one request", phase="serve"),                       # SGLang
    Signature("kv_cache_too_small", "free blocks from the pool|No free blocks available|"
              "No free blocks are available|NoFreeBlocksError|Aborted due to the lack of CPU swap",
              needs="error|exception", phase="serve"),                                      # vLLM
    Signature("kv_cache_too_small", "No free blocks left|No free block found|"
              "Can't allocate new blocks|fail to schedule any pending request",
              phase="serve"),                                                      # TensorRT-LLM
    Signature("startup_free_memory", "NotEnoughFreeMemory:|CotenantTooLarge:", phase="load"),
    Signature("startup_free_memory", "is less than desired GPU memory utilization|"
              "The memory capacity is unbalanced", phase="load"),                   # vLLM, SGLang
    Signature("startup_free_memory", "Error in memory profiling", phase="profile"),

    # Pinned host memory. A bare driver error is also told apart by its traceback.
    Signature("pinned_host_oom", "cudaHostAlloc|cudaMallocHost|cudaHostRegister|cuMemHostAlloc|"
              "cuMemAllocHost|cuMemHostRegister|hipHostMalloc|hipHostRegister|CUDA host alloc",
              needs=r"^(?!.*(invalid|already|partorall)).*(out_?of_?memory|memoryallocation"
              r"|failedtocudahost|(alloc|host|register)(\(.*\)|of\d+bytes)?failed"
              r"|returned2(?!\d))"),
    Signature("pinned_host_oom", "CUDA error: invalid argument|cudaErrorInvalidValue|"
              "OS call failed or operation not supported|cudaErrorOperatingSystem|"
              "CUDA error: unknown error|HIP error: invalid argument",
              needs=PINNING, in_frames=True, doubt=_MAYBE_NOT_PINNED),
    Signature("pinned_host_oom", "cudaHostAlloc|cudaMallocHost|cudaHostRegister|cuMemHostRegister",
              needs=r"^(?!.*already).*(invalid(argument|value)|oscallfailed|returned(1|304)\b)",
              doubt=_MAYBE_NOT_PINNED),
    Signature("pinned_host_oom", "ibv_reg_mr|mlock", doubt=_MAYBE_NOT_PINNED,
              needs="cannotallocatememory"),
    Signature("pinned_host_oom", "pinned memory|pinned host memory|page-locked memory",
              needs=r"(failedto|unableto|cannot|couldnot)allocate|outof(pinned|page|memory)"),

    # /dev/shm
    Signature("shm_exhausted", "Error while creating shared memory segment|"
              "failed to extend /dev/shm|posix_fallocate failed",
              needs=r"^(?!.*(permissiondenied|nosuchfile|read-only|toomanyopen))"),         # NCCL
    Signature("shm_exhausted", "Unexpected bus error encountered in worker|"
              "workers are out of shared memory|insufficient shared memory|"
              "unable to allocate shared memory|unable to write to file </torch_"),      # PyTorch
    Signature("shm_exhausted", "No space left on device|Not enough space|Insufficient space",
              needs=_SHM, in_frames=True),
    Signature("shm_exhausted", "bytes from file </torch_", needs="cannotallocate"),
    Signature("shm_exhausted", "exceeds /dev/shm size|ObjectStoreFullError"),                # Ray

    # Host RAM
    Signature("host_oom", "Out of memory: Kill|Memory cgroup out of memory|invoked oom-killer|"
              "oom-kill:constraint|killed by the OOM killer|Failed with result 'oom-kill'",
              final=True),
    Signature("host_oom", "OOMKilled", needs=r"^(?!.*oomkilled\W*false)",
              final=True),                                                    # Kubernetes, Docker
    Signature("host_oom", "The node was low on resource: memory|"
              "Container killed due to memory usage", final=True),
    Signature("host_oom", "oom-kill event|oom_kill event|Exceeded job memory limit|"
              "Exceeded step memory limit", final=True),                                   # Slurm
    Signature("host_oom", "Out Of Memory|OUT_OF_ME", final=True,
              needs=r"srun:|slurm|task\d+:outof|state\W*out_of_memory|out_of_me.{1,4}0:125"),
    Signature("host_oom", "due to the node running low on memory|killed due to memory pressure|"
              "ray.exceptions.OutOfMemoryError|RayOutOfMemoryError", final=True,
              needs=r"^(?!.*(?<!\d)0workers\(tasks)"),                                       # Ray
    Signature("host_oom", "DefaultCPUAllocator: can't allocate memory|"
              "DefaultCPUAllocator: not enough memory|_ArrayMemoryError:"),       # PyTorch, NumPy
    Signature("host_oom", "The paging file is too small"),                               # Windows
    Signature("host_oom", "Not enough host memory available", phase="kv_cache"),          # SGLang
    Signature("host_oom", "Too large swap space", needs="valueerror"),                      # vLLM
    Signature("host_oom", "Cannot allocate memory", needs=r"^(?!.*(ibv_|statictls))"),

    # A framework's allocator found no room on the GPU
    Signature("device_oom", "out of memory. Tried to allocate|would exceed allowed memory|"
              "Allocation on device", needs=r"triedto|wouldexceed|outofmemory"),         # PyTorch
    Signature("device_oom", "Out of memory allocating", needs="allocatedsofar|cupy"),       # CuPy
    Signature("device_oom", "OOM when allocating tensor|RESOURCE_EXHAUSTED: Out of memory|"
              "Out of memory while trying to allocate"),                         # TensorFlow, JAX
    Signature("device_oom", "out of memory occurred when warming up", phase="warmup", weight=_V),
    Signature("device_oom", "Failed to load model - not enough GPU memory", phase="load",
              weight=_V),                                                                   # vLLM
    Signature("device_oom", "Executor creation failed due to insufficient GPU memory",
              weight=_V),                                                          # TensorRT-LLM
    Signature("device_oom", "might indicate insufficient GPU memory", weight=_H,
              doubt=_MAYBE_NOT_MEMORY),
    Signature("device_oom", "Not enough memory to handle", needs="tokens", phase="warmup",
              weight=_V),                                                                    # TGI

    # The driver refused someone else
    Signature("driver_oom", "CUDA error: out of memory|HIP error: out of memory|"
              "cuda runtime error (2)", doubt=MAYBE_PINNED),
    Signature("driver_oom", "CUDA driver error: out of memory|CUDA_ERROR_OUT_OF_MEMORY|"
              "cudaErrorMemoryAllocation|hipErrorOutOfMemory|HSA_STATUS_ERROR_OUT_OF_RESOURCES|"
              "cudaMalloc failed|cudaError error: 2"),
    Signature("driver_oom", "Cuda failure 'out of memory'|Cuda failure 2 'out of memory'|"
              "Failed to CUDA calloc|Failed to CUDA malloc"),                               # NCCL
    Signature("driver_oom", "[CUDA]: out of memory|[HIP]: Code: 2,"),                     # Triton
    Signature("driver_oom", "CUBLAS_STATUS_ALLOC_FAILED", doubt=_MAYBE_EARLIER_ERROR),
    Signature("driver_oom", "_STATUS_ALLOC_FAILED|CUFFT_ALLOC_FAILED|_STATUS_ALLOCATION_FAILED|"
              "DEVICE_ALLOCATION_FAILED"),                 # cuBLAS, cuDNN, cuSOLVER and the like
    Signature("driver_oom", "Error Code 2: OutOfMemory|Requested amount of GPU memory"),  # TensorRT

    # The rest says less
    Signature("device_oom", "CUDA out of memory|HIP out of memory|XPU out of memory|"
              "torch.OutOfMemoryError|torch.cuda.OutOfMemoryError", weight=_V),
    Signature("driver_oom", "out of memory|out_of_memory: CUDA",
              needs=rf"^(?=.*({_GPU}))(?=.*({_RAISED}))", weight=_V),
    Signature("host_oom", "std::bad_alloc|java.lang.OutOfMemoryError|fatal error: out of memory|"
              "runtime: out of memory|virtual memory exhausted|LLVM ERROR: out of memory|"
              "Memory allocation still failed", weight=_V),
    Signature("host_oom", "MemoryError", needs=r"^(numpy[\w.]*)?memoryerror(:|$)", weight=_V),
    Signature("host_oom", "memory allocation of", needs=r"of\d+bytesfailed", weight=_V),    # Rust
    Signature("device_oom", "out of memory|OutOfMemoryError", weight=_H, doubt=_WHICH_MEMORY,
              needs=r"^[\w.]*(error|exception):.{0,40}outofmemory|^outofmemoryerror"),
    Signature("driver_oom", "CUBLAS_STATUS_NOT_INITIALIZED|CUDNN_STATUS_NOT_INITIALIZED|"
              "CUSOLVER_STATUS_INTERNAL_ERROR", needs="cublascreate|cudnnerror|dncreate", weight=_H,
              doubt=_MAYBE_MISMATCH),
    Signature("driver_oom", "Unable to find a valid cuDNN algorithm|"
              "was unable to find an engine to execute|Failed to get convolution algorithm",
              weight=_H, doubt=_MAYBE_NO_ALGORITHM),
    Signature("shm_exhausted", "Bus error|SIGBUS", weight=_H, doubt=_MAYBE_NOT_SHM),
    Signature("host_oom", "is killed by signal: Killed", weight=_V, doubt=_MAYBE_NOT_OOM),
    Signature("host_oom", "Killed", weight=_H, doubt=_MAYBE_NOT_OOM,
              needs=r"^killed$|:\d+killed|signal:?killed|killedsignal|task\d+:killed|\+killed"
              r"|signal9|^\d+killed"),
    Signature("host_oom", "SIGKILL|exit code|exited with code|exited with status|exit status",
              weight=_H, doubt=_MAYBE_NOT_OOM,
              needs=r"(code|status)\W{0,2}(137|-9)(?!\d)|(died|terminated)(with|by).{0,20}sigkill"
              r"|\(sigkill\)received"),
)
# fmt: on

PHRASES = tuple(phrase for row in SIGNATURES for phrase in row.phrases.split("|"))
