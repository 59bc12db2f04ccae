/* Errors, versions and devices. */
#include "../cuda/errors.h"
#include "runtime.h"

static _Thread_local cudaError_t last_error;

cudaError_t finish(CUresult result) {
    if (result && result != CUDA_ERROR_NOT_READY) last_error = (cudaError_t)result;
    return (cudaError_t)result;
}

cudaError_t cudaPeekAtLastError(void) { return last_error; }

cudaError_t cudaGetLastError(void) {
    cudaError_t error = last_error;
    last_error = cudaSuccess;
    return error;
}

const char *cudaGetErrorString(cudaError_t error) {
    if (error == cudaErrorInsufficientDriver)
        return "CUDA driver version is insufficient for CUDA runtime version";
    const char *text;
    return cuGetErrorString((CUresult)error, &text) ? "unrecognized error code" : text;
}

const char *cudaGetErrorName(cudaError_t error) {
    switch (error) {
    case cudaSuccess: return "cudaSuccess";
    case cudaErrorInsufficientDriver: return "cudaErrorInsufficientDriver";
#define X(driver_name, name, wording)                                                              \
    case cudaError##name: return "cudaError" #name;
        ERRORS(X)
#undef X
    default: return "unrecognized error code";
    }
}

cudaError_t cudaDriverGetVersion(int *version) { return finish(cuDriverGetVersion(version)); }

cudaError_t cudaRuntimeGetVersion(int *version) {
    *version = CUDART_VERSION;
    return cudaSuccess;
}

cudaError_t cudaGetDriverEntryPointByVersion(const char *name, void **function, unsigned version,
                                             unsigned long long flags,
                                             enum cudaDriverEntryPointQueryResult *status) {
    /* Callers go on to use the driver without calling cuInit themselves. */
    return INITIALISED(cuGetProcAddress(name, function, version, flags, (void *)status));
}

cudaError_t cudaGetDriverEntryPoint(const char *name, void **function, unsigned long long flags,
                                    enum cudaDriverEntryPointQueryResult *status) {
    return cudaGetDriverEntryPointByVersion(name, function, CUDART_VERSION, flags, status);
}

cudaError_t cudaGetDeviceCount(int *count) {
    *count = 0;
    return INITIALISED(cuDeviceGetCount(count));
}

cudaError_t cudaGetDevice(int *device) {
    *device = 0; /* stays so in a thread that has no context */
    cuCtxGetDevice(device);
    return finish(cuInit(0));
}

cudaError_t cudaSetDevice(int device) { return finish(emu_use_device(device)); }
cudaError_t cudaDeviceSynchronize(void) { return IN_CONTEXT(cuCtxSynchronize()); }

cudaError_t cudaDeviceReset(void) {
    int device;
    return cudaGetDevice(&device) ?: finish(cuDevicePrimaryCtxReset(device));
}

cudaError_t cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr attribute, int device) {
    return INITIALISED(cuDeviceGetAttribute(value, (CUdevice_attribute)attribute, device));
}

cudaError_t cudaDeviceGetPCIBusId(char *id, int length, int device) {
    return INITIALISED(cuDeviceGetPCIBusId(id, length, device));
}

cudaError_t cudaDeviceGetStreamPriorityRange(int *least, int *greatest) {
    return IN_CONTEXT(cuCtxGetStreamPriorityRange(least, greatest));
}

cudaError_t cudaDeviceGetLimit(size_t *value, enum cudaLimit limit) {
    return IN_CONTEXT(cuCtxGetLimit(value, (CUlimit)limit));
}

cudaError_t cudaDeviceCanAccessPeer(int *can, int device, int peer) {
    return INITIALISED(cuDeviceCanAccessPeer(can, device, peer));
}

cudaError_t cudaDeviceEnablePeerAccess(int peer, unsigned flags) {
    CUcontext context;
    return IN_CONTEXT(cuDevicePrimaryCtxRetain(&context, peer)
                          ?: cuCtxEnablePeerAccess(context, flags));
}

static CUresult describe(struct cudaDeviceProp *properties, int device) {
    memset(properties, 0, sizeof *properties);
    TRY(cuDeviceGetName(properties->name, sizeof properties->name, device));
    TRY(cuDeviceGetUuid(&properties->uuid, device));
    TRY(cuDeviceTotalMem(&properties->totalGlobalMem, device));
    int value;
#define SET(field, attribute)                                                                      \
    TRY(cuDeviceGetAttribute(&value, CU_DEVICE_ATTRIBUTE_##attribute, device));                    \
    properties->field = value
    SET(major, COMPUTE_CAPABILITY_MAJOR);
    SET(minor, COMPUTE_CAPABILITY_MINOR);
    SET(multiProcessorCount, MULTIPROCESSOR_COUNT);
    SET(maxThreadsPerMultiProcessor, MAX_THREADS_PER_MULTIPROCESSOR);
    SET(maxBlocksPerMultiProcessor, MAX_BLOCKS_PER_MULTIPROCESSOR);
    SET(maxThreadsPerBlock, MAX_THREADS_PER_BLOCK);
    SET(maxThreadsDim[0], MAX_BLOCK_DIM_X);
    SET(maxThreadsDim[1], MAX_BLOCK_DIM_Y);
    SET(maxThreadsDim[2], MAX_BLOCK_DIM_Z);
    SET(maxGridSize[0], MAX_GRID_DIM_X);
    SET(maxGridSize[1], MAX_GRID_DIM_Y);
    SET(maxGridSize[2], MAX_GRID_DIM_Z);
    SET(sharedMemPerBlock, MAX_SHARED_MEMORY_PER_BLOCK);
    SET(sharedMemPerBlockOptin, MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
    SET(sharedMemPerMultiprocessor, MAX_SHARED_MEMORY_PER_MULTIPROCESSOR);
    SET(reservedSharedMemPerBlock, RESERVED_SHARED_MEMORY_PER_BLOCK);
    SET(regsPerBlock, MAX_REGISTERS_PER_BLOCK);
    SET(regsPerMultiprocessor, MAX_REGISTERS_PER_MULTIPROCESSOR);
    SET(warpSize, WARP_SIZE);
    SET(memPitch, MAX_PITCH);
    SET(totalConstMem, TOTAL_CONSTANT_MEMORY);
    SET(textureAlignment, TEXTURE_ALIGNMENT);
    SET(texturePitchAlignment, TEXTURE_PITCH_ALIGNMENT);
    SET(l2CacheSize, L2_CACHE_SIZE);
    SET(memoryBusWidth, GLOBAL_MEMORY_BUS_WIDTH);
    SET(pciBusID, PCI_BUS_ID);
    SET(asyncEngineCount, ASYNC_ENGINE_COUNT);
    SET(canMapHostMemory, CAN_MAP_HOST_MEMORY);
    SET(concurrentKernels, CONCURRENT_KERNELS);
    SET(unifiedAddressing, UNIFIED_ADDRESSING);
    SET(streamPrioritiesSupported, STREAM_PRIORITIES_SUPPORTED);
    SET(managedMemory, MANAGED_MEMORY);
    SET(cooperativeLaunch, COOPERATIVE_LAUNCH);
    SET(clusterLaunch, CLUSTER_LAUNCH);
    SET(hostRegisterSupported, HOST_REGISTER_SUPPORTED);
    SET(canUseHostPointerForRegisteredMem, CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM);
    SET(memoryPoolsSupported, MEMORY_POOLS_SUPPORTED);
    SET(ipcEventSupported, IPC_EVENT_SUPPORTED);
#if CUDART_VERSION < 13000
    SET(clockRate, CLOCK_RATE);
    SET(memoryClockRate, MEMORY_CLOCK_RATE);
#endif
#undef SET
    return CUDA_SUCCESS;
}

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *properties, int device) {
    return INITIALISED(describe(properties, device));
}
