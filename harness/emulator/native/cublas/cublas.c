/* cuBLAS: a handle takes memory, and each routine is one kernel on the handle's stream.
   Its header needs parts of the toolkit that wheels lack, so the types are spelled out. */
#include <stdlib.h>

#include "../cublasLt/blas.h"

typedef struct {
    CUdevice device;
    CUstream stream;
    int math_mode, pointer_mode;
} Handle;

Status cublasCreate_v2(Handle **handle) {
    CUdevice device;
    if (emu_use_context() || cuCtxGetDevice(&device)) return NOT_INITIALIZED;
    if (emu_charge(device, HANDLES, emu_box()->handles_cublas)) return ALLOC_FAILED;
    *handle = calloc(1, sizeof **handle);
    if (!*handle) return ALLOC_FAILED;
    (*handle)->device = device;
    return SUCCESS;
}

Status cublasDestroy_v2(Handle *handle) {
    if (!handle) return NOT_INITIALIZED;
    emu_charge(handle->device, HANDLES, -emu_box()->handles_cublas);
    free(handle);
    return SUCCESS;
}

#define SETTING(setter, getter, type, field)                                                       \
    Status setter(Handle *handle, type value) {                                                    \
        if (!handle) return NOT_INITIALIZED;                                                       \
        handle->field = value;                                                                     \
        return SUCCESS;                                                                            \
    }                                                                                              \
    Status getter(Handle *handle, type *value) {                                                   \
        if (!handle) return NOT_INITIALIZED;                                                       \
        *value = handle->field;                                                                    \
        return SUCCESS;                                                                            \
    }
SETTING(cublasSetStream_v2, cublasGetStream_v2, CUstream, stream)
SETTING(cublasSetMathMode, cublasGetMathMode, int, math_mode)
SETTING(cublasSetPointerMode_v2, cublasGetPointerMode_v2, int, pointer_mode)

Status cublasGetVersion_v2(UNUSED Handle *handle, int *version) {
    *version = CUBLAS_VERSION;
    return SUCCESS;
}

/* Every routine under `launches` in calls.yaml is another name for this. */
Status launch_routine(Handle *handle) {
    return handle ? emu_blas_launch(handle->stream) : NOT_INITIALIZED;
}
