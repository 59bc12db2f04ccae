/* Kernels, and the hidden calls with which code from nvcc registers and launches them. */
#include "runtime.h"

static _Thread_local struct {
    dim3 grid, block;
    size_t shared_memory;
    cudaStream_t stream;
} configurations[16];
static _Thread_local size_t depth;

void **__cudaRegisterFatBinary(void *image) { return (void **)emu_register_module(image); }

/* Further arguments follow, which only matter to a kernel that runs. */
void __cudaRegisterFunction(void **module, const char *stub, UNUSED char *symbol,
                            const char *name) {
    emu_register_kernel((CUmodule)module, stub, name);
}

char __cudaInitModule(UNUSED void **module) { return true; }

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_memory,
                                     cudaStream_t stream) {
    if (depth == COUNT(configurations)) return finish(CUDA_ERROR_INVALID_VALUE);
    configurations[depth].grid = grid;
    configurations[depth].block = block;
    configurations[depth].shared_memory = shared_memory;
    configurations[depth++].stream = stream;
    return cudaSuccess;
}

cudaError_t __cudaPopCallConfiguration(dim3 *grid, dim3 *block, size_t *shared_memory,
                                       cudaStream_t *stream) {
    if (!depth) return finish(CUDA_ERROR_INVALID_VALUE);
    *grid = configurations[--depth].grid;
    *block = configurations[depth].block;
    *shared_memory = configurations[depth].shared_memory;
    *stream = configurations[depth].stream;
    return cudaSuccess;
}

cudaError_t cudaGetKernel(cudaKernel_t *kernel, const void *stub) {
    *kernel = (cudaKernel_t)stub;
    return cudaSuccess;
}

cudaError_t __cudaGetKernel(cudaKernel_t *kernel, const void *stub) {
    return cudaGetKernel(kernel, stub);
}

cudaError_t cudaGetFuncBySymbol(cudaFunction_t *function, const void *stub) {
    return IN_CONTEXT(cuKernelGetFunction(function, (CUkernel)stub));
}

#define LAUNCH(name)                                                                               \
    cudaError_t name(const void *kernel, UNUSED dim3 grid, UNUSED dim3 block,                      \
                     UNUSED void **arguments, UNUSED size_t shared_memory, cudaStream_t stream) {  \
        return IN_CONTEXT(emu_launch(kernel, stream));                                             \
    }
LAUNCH(cudaLaunchKernel)
LAUNCH(cudaLaunchCooperativeKernel)
LAUNCH(__cudaLaunchKernel)

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t *config, const void *kernel,
                                UNUSED void **arguments) {
    return IN_CONTEXT(emu_launch(kernel, config->stream));
}

static CUresult describe(struct cudaFuncAttributes *out, CUfunction kernel) {
    memset(out, 0, sizeof *out);
    TRY(cuFuncGetAttribute(&out->maxThreadsPerBlock, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK,
                           kernel));
    TRY(cuFuncGetAttribute(&out->numRegs, CU_FUNC_ATTRIBUTE_NUM_REGS, kernel));
    TRY(cuFuncGetAttribute(&out->ptxVersion, CU_FUNC_ATTRIBUTE_PTX_VERSION, kernel));
    TRY(cuFuncGetAttribute(&out->binaryVersion, CU_FUNC_ATTRIBUTE_BINARY_VERSION, kernel));
    return cuFuncGetAttribute(&out->maxDynamicSharedSizeBytes,
                              CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, kernel);
}

cudaError_t cudaFuncGetAttributes(struct cudaFuncAttributes *out, const void *kernel) {
    return IN_CONTEXT(describe(out, (CUfunction)kernel));
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, const void *kernel,
                                                          int threads, size_t shared_memory) {
    return IN_CONTEXT(cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks, (CUfunction)kernel,
                                                                  threads, shared_memory));
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int *blocks, const void *kernel,
                                                                   int threads,
                                                                   size_t shared_memory,
                                                                   UNUSED unsigned flags) {
    return cudaOccupancyMaxActiveBlocksPerMultiprocessor(blocks, kernel, threads, shared_memory);
}

cudaError_t cudaOccupancyMaxActiveClusters(int *clusters, const void *kernel,
                                           const cudaLaunchConfig_t *config) {
    /* The two APIs lay out launch attributes alike. */
    CUlaunchConfig same = {.attrs = (void *)config->attrs, .numAttrs = config->numAttrs};
    return IN_CONTEXT(cuOccupancyMaxActiveClusters(clusters, (CUfunction)kernel, &same));
}

#if CUDART_VERSION >= 12080
cudaError_t cudaLibraryLoadData(cudaLibrary_t *library, const void *image,
                                UNUSED enum cudaJitOption *jit_options, UNUSED void **jit_values,
                                UNUSED unsigned jit_count, UNUSED enum cudaLibraryOption *options,
                                UNUSED void **values, UNUSED unsigned count) {
    return INITIALISED(cuLibraryLoadData(library, image, NULL, NULL, 0, NULL, NULL, 0));
}

cudaError_t cudaLibraryGetKernel(cudaKernel_t *kernel, cudaLibrary_t library, const char *name) {
    return finish(cuLibraryGetKernel(kernel, library, name));
}

cudaError_t cudaLibraryUnload(cudaLibrary_t library) { return finish(cuLibraryUnload(library)); }
#endif
