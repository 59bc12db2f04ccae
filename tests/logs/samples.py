"""Logs in the form that their programs print, with what each should be read as."""

from harness.units import GiB, MiB

OOM = (
    "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 512.00 MiB. GPU 1 has a total "
    "capacity of 24.00 GiB of which 256.00 MiB is free. Process 41 has 3.00 GiB memory in use. "
    "Including non-PyTorch memory, this process has 20.75 GiB memory in use. Of the allocated "
    "memory 19.00 GiB is allocated by PyTorch, with 1.00 GiB allocated in private pools (e.g., "
    "CUDA Graphs), and 768.00 MiB is reserved by PyTorch but unallocated. If reserved but "
    "unallocated memory is large try setting PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True to "
    "avoid fragmentation."
)
OOM_FIGURES = {
    "kind": "device_oom",
    "requested_bytes": 512 * MiB,
    "free_bytes": 256 * MiB,
    "capacity_bytes": 24 * GiB,
    "device": 1,
}
BARE = "RuntimeError: CUDA error: out of memory"


def traceback(error, *functions, source="work()"):
    frames = [f'  File "/app/engine.py", line 7, in {name}\n    {source}\n' for name in functions]
    return f"Traceback (most recent call last):\n{''.join(frames)}{error}\n"


def prefixed(prefix, text):
    return "".join(f"{prefix}{line}\n" for line in text.splitlines())


def figures(failure, expected):
    return {name: getattr(failure, name) for name in expected}


BY_KIND = {
    "device_oom": [
        OOM,
        "RuntimeError: CUDA out of memory.",
        "torch.cuda.OutOfMemoryError: HIP out of memory. Tried to allocate 2.00 GiB. GPU",
        "torch.OutOfMemoryError: Allocation on device",
        "cupy.cuda.memory.OutOfMemoryError: Out of memory allocating 4,096 bytes (allocated so "
        "far: 8,192 bytes).",
        "XlaRuntimeError: RESOURCE_EXHAUSTED: Out of memory while trying to allocate 64 bytes.",
        "RuntimeError: CUDA out of memory occurred when warming up sampler with 8 dummy requests.",
        "RuntimeError: Executor creation failed due to insufficient GPU memory.",
        "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate more than 1EB memory.",
        "FAILED tests/test_big.py::test_it - torch.OutOfMemoryError: CUDA out of memory. Tried...",
        "E       torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB.",
        'time="12:00" level=error msg="CUDA out of memory. Tried to allocate 2.00 GiB."',
        "error='CUDA out of memory. Tried to allocate 2.00 GiB.'",
        "openai.InternalServerError: Error code: 500 - {'message': 'CUDA out of memory.'}",
        "ray.exceptions.RayTaskError(OutOfMemoryError): ray::Worker.run()\n" + OOM,
        "Uncaught exception: " + OOM,
        "InductorError: Failed to run autotuning code block: CUDA out of memory.",
        "  what():  CUDA out of memory. Tried to allocate 2.00 GiB",
        "torch.OutOfMemoryError: Caught OutOfMemoryError in replica 0 on device 0.",
    ],
    "driver_oom": [
        BARE,
        "torch.AcceleratorError: CUDA error: out of memory\nSearch for `cudaErrorMemoryAllocation'",
        "RuntimeError: HIP error: out of memory",
        "RuntimeError: CUDA driver error: out of memory",
        "RuntimeError: cuda runtime error (2) : out of memory at THCStorage.cu:58",
        "RuntimeError: CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
        "RuntimeError: cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED",
        "RuntimeError: cusolver error: CUSOLVER_STATUS_ALLOC_FAILED, when calling `create`",
        "box:1:2 [3] include/alloc.h:9 NCCL WARN Cuda failure 2 'out of memory'\n"
        "RuntimeError: NCCL error: unhandled cuda error (run with NCCL_DEBUG=INFO for details)",
        "box:1:2 [3] include/alloc.h:9 NCCL WARN Failed to CUDA calloc 1024 bytes",
        "RuntimeError: Triton Error [CUDA]: out of memory",
        "CUDARuntimeError: cudaErrorMemoryAllocation: out of memory",
        "[TensorRT-LLM][ERROR] CUDA runtime error in ::cudaMallocAsync(p, n, s): out of memory",
        "[TRT] [E] Error Code 2: OutOfMemory (no further information)",
        "RuntimeError: Unable to find a valid cuDNN algorithm to run convolution",
        "RuntimeError: FIND was unable to find an engine to execute this computation",
        "RuntimeError: cuDNN error: CUDNN_STATUS_NOT_INITIALIZED",
        "Failed: Cuda error /src/all_reduce.cuh:11 'out of memory'",
    ],
    "pinned_host_oom": [
        traceback(BARE, "allocate_cpu_cache"),
        traceback(BARE, "main", source="x = torch.empty(n, pin_memory=True)"),
        traceback(BARE, "_pin_memory_loop", "pin_memory"),
        "[TensorRT-LLM][ERROR] CUDA runtime error in ::cudaHostAlloc(p, n, 0): out of memory",
        "RuntimeError: Failed to allocate pinned memory of 4096 bytes",
        traceback("RuntimeError: CUDA error: invalid argument", "f", source="x.pin_memory()"),
        traceback(
            "RuntimeError: CUDA error: OS call failed or operation not supported on this OS",
            "pin_memory",
        ),
        traceback(BARE, "sleep", source="cpu_backup_tensor = torch.empty("),
        "RuntimeError: cudaHostRegister failed (rc=1, invalid argument) at offset=0 size=9",
        "RuntimeError: cudaHostRegister returned 2",
        "RuntimeError: Paged experts: cudaHostRegister of 4096 bytes failed (error 2)",
        "box:1:2 [0] NCCL WARN Cuda failure 2 'out of memory'\n"
        "box:1:2 [0] NCCL WARN Failed to CUDA host alloc 4096 bytes",
        "box:1:2 [0] NCCL WARN Call to ibv_reg_mr failed with error Cannot allocate memory",
    ],
    "host_oom": [
        "[ 812.3] Memory cgroup out of memory: Killed process 77 (python3) total-vm:9kB",
        "Mar  3 10:00:00 box kernel: python invoked oom-killer: gfp_mask=0x100cca, order=0",
        "    Last State:     Terminated\n      Reason:       OOMKilled\n      Exit Code:    137",
        '        "OOMKilled": true,',
        "Warning  Evicted  The node was low on resource: memory.\nINFO Pulling the image",
        "slurmstepd: error: Detected 1 oom_kill event in StepId=5.0.",
        "srun: error: node3: task 2: Out Of Memory",
        "ray.exceptions.OutOfMemoryError: Task was killed due to the node running low on memory.",
        "RuntimeError: [enforce fail at alloc_cpu.cpp:9] err == 0. DefaultCPUAllocator: can't "
        "allocate memory: you tried to allocate 1024 bytes. Error code 12 (Cannot allocate memory)",
        "OSError: [Errno 12] Cannot allocate memory",
        "numpy._core._exceptions._ArrayMemoryError: Unable to allocate 8.00 GiB for an array",
        traceback("MemoryError", "main", source="bytearray(size)\n    ^^^^^^^^^^^^^^^"),
        "terminate called after throwing an instance of 'std::bad_alloc'",
        "loading the weights of the model from the disk into the host, please wait\nKilled",
        "run.sh: line 4:  812 Killed                  python serve.py",
        "  exitcode  : -9 (pid: 812)",
        "RuntimeError: DataLoader worker (pid 9) is killed by signal: Killed.",
        "Error: The command exited with status 137",
    ],
    "shm_exhausted": [
        "box:1:2 [0] NCCL WARN Error: failed to extend /dev/shm/nccl-a to 4096 bytes",
        "ERROR: Unexpected bus error encountered in worker. This might be caused by insufficient "
        "shared memory (shm).",
        "RuntimeError: unable to write to file </torch_1_2_3>: No space left on device (28)",
        "OSError: [Errno 28] No space left on device: '/dev/shm/psm_1'",
        traceback("OSError: [Errno 28] No space left on device", "main", source="SharedMemory(n)"),
        "Bus error (core dumped)",
    ],
    "kv_cache_too_small": [
        "ValueError: No available memory for the cache blocks. Try more.",
        "ValueError: The model's max seq len (900) is larger than the maximum number of tokens "
        "that can be stored in KV cache (16).",
        "RuntimeError: Not enough memory. Please try to increase --mem-fraction-static.",
        "ValueError: max_num_seqs (64) exceeds available Mamba cache blocks (9).",
        "RuntimeError: Not enough GPU memory for hybrid (mamba/linear-attention) state cache.",
        "AssertionError: Not enough space for mamba cache",
        traceback("AssertionError", "update", source="assert num_cache_lines >= batch"),
        "RuntimeError: Prefill out of memory. Try to lower your batch size.",
        "RuntimeError: Out of memory. Try to lower your batch size.\nTry to allocate 9 tokens.",
        "RuntimeError: alloc_req_slots runs out of memory.",
        "ValueError: Cannot get 3 free blocks from the pool",
        "ValueError: Out of memory! No free blocks are available.",
        "[TensorRT-LLM][ERROR] Assertion failed: Can't allocate new blocks. No free blocks left.",
        "RuntimeError: No free block found. This shouldn't happen!",
        "harness.engine.budget.KVCacheTooSmall: in any words",
    ],
    "startup_free_memory": [
        "ValueError: Free memory on device (2.0/8.0 GiB) on startup is less than desired GPU "
        "memory utilization (0.5, 4.0 GiB).",
        "AssertionError: Error in memory profiling. Initial free memory 1, current free memory 2.",
        "harness.engine.budget.NotEnoughFreeMemory: in any words",
    ],
    "not_memory": [
        "",
        "RuntimeError: CUDA error: an illegal memory access was encountered",
        traceback("RuntimeError: CUDA error: invalid argument", "forward"),
        traceback("RuntimeError: CUDA error: invalid argument", "f", source="g(pin_memory=False)"),
        "RuntimeError: cudaHostRegister failed: part or all of the range is already mapped",
        "[TRT] [W] Device memory is insufficient to use tactic.",
        "RuntimeError: NCCL error: unhandled cuda error (run with NCCL_DEBUG=INFO for details)",
        "OutOfResources: out of resource: shared memory, Required: 9, Hardware limit: 8.",
        "OSError: [Errno 28] No space left on device: '/data/model.bin'",
        "ImportError: libgomp.so.1: cannot allocate memory in static TLS block",
        '        "OOMKilled": false,',
        "(raylet) 0 Workers (tasks / actors) killed due to memory pressure (OOM), 1 crashed",
        "INFO 01-01 10:00:00 [runner.py:1] If you are running out of memory, use eager mode.",
        "WARNING 01-01 10:00:00 [a.py:1] Long prompts may cause CUDA out of memory errors.",
        "Tip: if you see 'CUDA error: out of memory', lower the batch size.",
        "To avoid torch.OutOfMemoryError, lower the batch size.",
        "no CUDA out of memory errors were found",
        "Free memory on device (7.0/8.0 GiB) on startup. Desired GPU memory utilization is 0.5",
        "WARNING 01-01 10:00:00 [a.py:1] Using 'pin_memory=False' as WSL is detected.",
        "WARNING 01-01 10:00:00 [a.py:1] Possibly too large swap space. 8 GiB out of 12 GiB.",
        "tests/test_errors.py::test_cuda_error_out_of_memory PASSED",
        "tests/test_errors.py::test_parse[CUDA out of memory. Tried to allocate 2 GiB] PASSED",
        "tests/test_errors.py::test_reason_oomkilled PASSED",
        "+ grep -c 'CUDA out of memory' server.log",
        "INFO 01-01 10:00:00 [a.py:1] Received request 1: prompt: 'Explain CUDA out of memory'",
        "HEAD is now at 1234567 Fix CUDA out of memory in the sampler",
        "RuntimeError: NCCL error: the peer exited, possibly GPU out of memory",
        "NCCL WARN Error while creating shared memory segment /dev/shm/a, error: Permission denied",
        "slurmstepd: error: *** JOB 1 CANCELLED DUE TO TIME LIMIT ***\nsrun: error: task 0: Killed",
        "2 tests were skilled at bloom",
        traceback("KeyError: 'x'", "main", source='if "CUDA out of memory" in text[key]:'),
        traceback("NameError: name 'n'", "main", source='fail("CUDA error: out of memory", n)'),
        "    try:\n        run()\n    except torch.cuda.OutOfMemoryError:\n>       assert 0\n"
        "E       assert 0",
        '    raise RuntimeError(\n        "CUDA out of memory occurred when warming up sampler"\n'
        "    )\nE   TypeError: no",
        "E       Failed: DID NOT RAISE <class 'torch.OutOfMemoryError'>",
        "[W101 10:00:00.1 CUDACachingAllocator.cpp:1] memory allocation failed with OOM on device "
        "0 while trying to allocate 1024 bytes (free: 1, total: 2).",
    ],
}
