/* Copies, fills, and questions about pointers. */
#include "driver.h"

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
    bool captured;
    if (!size) return CUDA_SUCCESS;
    if (!to || !from) return CUDA_ERROR_INVALID_VALUE;
    TRY(emu_enqueue(stream, COPY_NODE, &captured));
    if (captured) return CUDA_SUCCESS;
    if (size <= COPY_LIMIT) memmove(pointer(to), pointer(from), size);
    values_copied(to, from, size);
    return CUDA_SUCCESS;
}

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t size) {
    TRY(stream_drain(NULL));
    return cuMemcpyAsync(to, from, size, NULL);
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t size) {
    return cuMemcpy(to, (uintptr_t)from, size);
}

CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t size) {
    return cuMemcpy((uintptr_t)to, from, size);
}

CUresult cuMemcpyDtoD(CUdeviceptr to, CUdeviceptr from, size_t size) {
    return cuMemcpyAsync(to, from, size, NULL);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t size, CUstream stream) {
    return cuMemcpyAsync(to, (uintptr_t)from, size, stream);
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t size, CUstream stream) {
    return cuMemcpyAsync((uintptr_t)to, from, size, stream);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
    return cuMemcpyAsync(to, from, size, stream);
}

static CUresult fill(CUdeviceptr to, const void *item, size_t width, size_t count,
                     CUstream stream) {
    bool captured;
    if (!count) return CUDA_SUCCESS;
    if (!to) return CUDA_ERROR_INVALID_VALUE;
    TRY(emu_enqueue(stream, MEMSET_NODE, &captured));
    if (captured || count > COPY_LIMIT / width) return CUDA_SUCCESS;
    if (width == 1) memset(pointer(to), *(const unsigned char *)item, count);
    else
        for (size_t i = 0; i < count; i++) memcpy(pointer(to + i * width), item, width);
    values_copied(to, 0, count * width);
    return CUDA_SUCCESS;
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t count, CUstream stream) {
    return fill(to, &value, sizeof value, count, stream);
}

CUresult cuMemsetD32Async(CUdeviceptr to, unsigned value, size_t count, CUstream stream) {
    return fill(to, &value, sizeof value, count, stream);
}

CUresult cuMemsetD8(CUdeviceptr to, unsigned char value, size_t count) {
    return cuMemsetD8Async(to, value, count, NULL);
}

CUresult cuMemsetD32(CUdeviceptr to, unsigned value, size_t count) {
    return cuMemsetD32Async(to, value, count, NULL);
}

static CUresult describe(CUdeviceptr address, Range *range) {
    LOCKED;
    TRY(check_initialised());
    Range *found = range_at(address);
    if (!found) return CUDA_ERROR_INVALID_VALUE;
    *range = *found;
    if (found->kind == RESERVED && !mapping_at(address, range)) return CUDA_ERROR_INVALID_VALUE;
    return CUDA_SUCCESS;
}

/* An empty range stands for memory that CUDA does not know. */
static CUresult answer(void *out, CUpointer_attribute attribute, CUdeviceptr address, Range range) {
    bool known = range.size, on_host = range.kind == PINNED || range.kind == REGISTERED;
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
        *(CUcontext *)out = known ? primary_context(range.device) : NULL;
        break;
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        *(unsigned *)out = !known ? 0 : on_host ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
        break;
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER: *(CUdeviceptr *)out = known ? address : 0; break;
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
        *(void **)out = on_host ? pointer(address) : NULL;
        break;
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: *(int *)out = known ? range.device : -2; break;
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: *(CUdeviceptr *)out = range.start; break;
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE: *(size_t *)out = range.size; break;
    case CU_POINTER_ATTRIBUTE_MAPPED: *(bool *)out = known; break;
    case CU_POINTER_ATTRIBUTE_IS_MANAGED: *(bool *)out = false; break;
    default: emu_report_unknown("cuPointerGetAttribute"); return CUDA_ERROR_NOT_SUPPORTED;
    }
    return CUDA_SUCCESS;
}

CUresult cuPointerGetAttribute(void *out, CUpointer_attribute attribute, CUdeviceptr address) {
    Range range;
    TRY(describe(address, &range));
    return answer(out, attribute, address, range);
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes, void **out,
                                CUdeviceptr address) {
    Range range;
    TRY(check_initialised());
    if (describe(address, &range)) range = (Range){0};
    for (unsigned i = 0; i < count; i++) TRY(answer(out[i], attributes[i], address, range));
    return CUDA_SUCCESS;
}

CUresult cuMemGetAddressRange(CUdeviceptr *start, size_t *size, CUdeviceptr address) {
    Range range;
    if (describe(address, &range)) return CUDA_ERROR_NOT_FOUND;
    if (start) *start = range.start;
    if (size) *size = range.size;
    return CUDA_SUCCESS;
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr *address, void *start, UNUSED unsigned flags) {
    return cuPointerGetAttribute(address, CU_POINTER_ATTRIBUTE_DEVICE_POINTER, (uintptr_t)start);
}
