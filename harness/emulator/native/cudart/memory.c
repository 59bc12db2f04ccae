/* Allocation, transfers and sharing between processes. */
#include "runtime.h"

cudaError_t cudaMemGetInfo(size_t *free_bytes, size_t *total_bytes) {
    return IN_CONTEXT(cuMemGetInfo(free_bytes, total_bytes));
}

cudaError_t cudaMalloc(void **start, size_t size) {
    *start = NULL;
    return IN_CONTEXT(size ? cuMemAlloc((CUdeviceptr *)start, size) : CUDA_SUCCESS);
}

cudaError_t cudaFree(void *start) { return IN_CONTEXT(cuMemFree((uintptr_t)start)); }

cudaError_t cudaMallocAsync(void **start, size_t size, cudaStream_t stream) {
    *start = NULL;
    return IN_CONTEXT(size ? cuMemAllocAsync((CUdeviceptr *)start, size, stream) : CUDA_SUCCESS);
}

cudaError_t cudaFreeAsync(void *start, cudaStream_t stream) {
    return IN_CONTEXT(start ? cuMemFreeAsync((uintptr_t)start, stream) : CUDA_SUCCESS);
}

cudaError_t cudaHostAlloc(void **start, size_t size, unsigned flags) {
    return IN_CONTEXT(cuMemHostAlloc(start, size, flags));
}

cudaError_t cudaMallocHost(void **start, size_t size) { return cudaHostAlloc(start, size, 0); }
cudaError_t cudaFreeHost(void *start) { return IN_CONTEXT(cuMemFreeHost(start)); }

cudaError_t cudaHostRegister(void *start, size_t size, unsigned flags) {
    return IN_CONTEXT(cuMemHostRegister(start, size, flags));
}

cudaError_t cudaHostUnregister(void *start) { return IN_CONTEXT(cuMemHostUnregister(start)); }

cudaError_t cudaHostGetDevicePointer(void **address, void *start, unsigned flags) {
    return IN_CONTEXT(cuMemHostGetDevicePointer((CUdeviceptr *)address, start, flags));
}

cudaError_t cudaPointerGetAttributes(struct cudaPointerAttributes *out, const void *address) {
    CUpointer_attribute asked[] = {
        CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
        CU_POINTER_ATTRIBUTE_DEVICE_POINTER, CU_POINTER_ATTRIBUTE_HOST_POINTER};
    void *answers[] = {&out->type, &out->device, &out->devicePointer, &out->hostPointer};
    return INITIALISED(cuPointerGetAttributes(COUNT(asked), asked, answers, (uintptr_t)address));
}

cudaError_t cudaMemcpy(void *to, const void *from, size_t size, UNUSED enum cudaMemcpyKind kind) {
    return IN_CONTEXT(cuMemcpy((uintptr_t)to, (uintptr_t)from, size));
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t size,
                            UNUSED enum cudaMemcpyKind kind, cudaStream_t stream) {
    return IN_CONTEXT(cuMemcpyAsync((uintptr_t)to, (uintptr_t)from, size, stream));
}

cudaError_t cudaMemcpyPeerAsync(void *to, UNUSED int to_device, const void *from,
                                UNUSED int from_device, size_t size, cudaStream_t stream) {
    return cudaMemcpyAsync(to, from, size, cudaMemcpyDefault, stream);
}

cudaError_t cudaMemcpy2DAsync(void *to, size_t to_pitch, const void *from, size_t from_pitch,
                              size_t width, size_t height, UNUSED enum cudaMemcpyKind kind,
                              cudaStream_t stream) {
    bool captured = false;
    cudaError_t error = IN_CONTEXT(emu_enqueue(stream, COPY_NODE, &captured));
    if (error || captured || to_pitch * height > COPY_LIMIT) return error;
    for (size_t row = 0; row < height; row++)
        memmove((char *)to + row * to_pitch, (const char *)from + row * from_pitch, width);
    return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void *to, int value, size_t size, cudaStream_t stream) {
    return IN_CONTEXT(cuMemsetD8Async((uintptr_t)to, value, size, stream));
}

cudaError_t cudaMemset(void *to, int value, size_t size) {
    return cudaMemsetAsync(to, value, size, NULL);
}

/* A device variable's host-side twin has its size, and stands in for it. */
cudaError_t cudaGetSymbolAddress(void **address, const void *symbol) {
    *address = (void *)symbol;
    return finish(emu_use_context());
}

cudaError_t cudaIpcGetMemHandle(cudaIpcMemHandle_t *handle, void *start) {
    return IN_CONTEXT(cuIpcGetMemHandle((CUipcMemHandle *)handle, (uintptr_t)start));
}

cudaError_t cudaIpcOpenMemHandle(void **start, cudaIpcMemHandle_t handle, unsigned flags) {
    CUipcMemHandle same;
    memcpy(&same, &handle, sizeof same);
    return IN_CONTEXT(cuIpcOpenMemHandle((CUdeviceptr *)start, same, flags));
}

cudaError_t cudaIpcCloseMemHandle(void *start) {
    return IN_CONTEXT(cuIpcCloseMemHandle((uintptr_t)start));
}
