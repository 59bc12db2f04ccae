/* cuBLASLt: one algorithm fits every product, needs no workspace, and is one kernel. */
#include "blas.h"

typedef struct {
    uint64_t algorithm[8];
    size_t workspace_size;
    Status state;
    float waves;
    int reserved[4];
} Heuristic;

Status emu_blas_launch(CUstream stream) {
    if (emu_use_context()) return NOT_INITIALIZED;
    return emu_enqueue(stream, BLAS_NODE, NULL) ? EXECUTION_FAILED : SUCCESS;
}

/* Nothing reads a descriptor, so all are the same. The arguments that describe it are ignored. */
#define CREATE(name)                                                                               \
    Status name(void **handle) {                                                                   \
        static char descriptor;                                                                    \
        *handle = &descriptor;                                                                     \
        return SUCCESS;                                                                            \
    }
CREATE(cublasLtCreate)
CREATE(cublasLtMatmulDescCreate)
CREATE(cublasLtMatmulPreferenceCreate)
CREATE(cublasLtMatrixLayoutCreate)

size_t cublasLtGetVersion(void) { return CUBLAS_VERSION; }
size_t cublasLtGetCudartVersion(void) { return CUDA_VERSION; }

#define OPAQUE UNUSED const void *

Status cublasLtMatmulAlgoGetHeuristic(OPAQUE handle, OPAQUE operation, OPAQUE a, OPAQUE b, OPAQUE c,
                                      OPAQUE d, OPAQUE preference, int wanted, Heuristic *results,
                                      int *count) {
    *count = wanted > 0;
    if (*count) *results = (Heuristic){.waves = 1};
    return SUCCESS;
}

Status cublasLtMatmul(OPAQUE handle, OPAQUE operation, OPAQUE alpha, OPAQUE a, OPAQUE a_layout,
                      OPAQUE b, OPAQUE b_layout, OPAQUE beta, OPAQUE c, OPAQUE c_layout, OPAQUE d,
                      OPAQUE d_layout, OPAQUE algorithm, OPAQUE workspace,
                      UNUSED size_t workspace_size, CUstream stream) {
    return emu_blas_launch(stream);
}
