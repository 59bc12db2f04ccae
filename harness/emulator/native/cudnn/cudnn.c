/* cuDNN: one engine fits every operation, needs no workspace, and is one kernel. PyTorch so takes
   the path that it takes on real GPUs, with the same outputs, copies and saved tensors. */
#include <cudnn.h>
#include <stdlib.h>

#include "../cuda/services.h"

struct cudnnContext {
    cudaStream_t stream;
};

size_t cudnnGetVersion(void) { return CUDNN_VERSION; }
size_t cudnnGetCudartVersion(void) { return CUDA_VERSION; }

cudnnStatus_t cudnnGetProperty(libraryPropertyType type, int *value) {
    *value = type == MAJOR_VERSION   ? CUDNN_MAJOR
             : type == MINOR_VERSION ? CUDNN_MINOR
                                     : CUDNN_PATCHLEVEL;
    return CUDNN_STATUS_SUCCESS;
}

const char *cudnnGetErrorString(cudnnStatus_t status) {
    switch (status) {
    case CUDNN_STATUS_SUCCESS: return "CUDNN_STATUS_SUCCESS";
    case CUDNN_STATUS_NOT_INITIALIZED: return "CUDNN_STATUS_NOT_INITIALIZED";
    case CUDNN_STATUS_BAD_PARAM: return "CUDNN_STATUS_BAD_PARAM";
    case CUDNN_STATUS_NOT_SUPPORTED: return "CUDNN_STATUS_NOT_SUPPORTED";
    case CUDNN_STATUS_EXECUTION_FAILED: return "CUDNN_STATUS_EXECUTION_FAILED";
    default: return "CUDNN_STATUS_INTERNAL_ERROR";
    }
}

void cudnnGetLastErrorString(char *message, size_t size) {
    if (size) *message = '\0';
}

cudnnStatus_t cudnnCreate(cudnnHandle_t *handle) {
    if (emu_use_context()) return CUDNN_STATUS_NOT_INITIALIZED;
    *handle = calloc(1, sizeof **handle);
    return *handle ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_INTERNAL_ERROR;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
    free(handle);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
    if (!handle) return CUDNN_STATUS_BAD_PARAM;
    handle->stream = stream;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetStream(cudnnHandle_t handle, cudaStream_t *stream) {
    if (!handle) return CUDNN_STATUS_BAD_PARAM;
    *stream = handle->stream;
    return CUDNN_STATUS_SUCCESS;
}

/* Every routine under `launches` in calls.yaml is another name for this. */
cudnnStatus_t launch_routine(cudnnHandle_t handle) {
    if (!handle) return CUDNN_STATUS_BAD_PARAM;
    emu_report_stand_in("cudnn");
    bool failed = emu_use_context() || emu_enqueue(handle->stream, KERNEL_NODE, NULL);
    return failed ? CUDNN_STATUS_EXECUTION_FAILED : CUDNN_STATUS_SUCCESS;
}

/* Nothing reads these descriptors, so all are the same. */
static char opaque;

#define CREATE(kind)                                                                               \
    cudnnStatus_t cudnnCreate##kind##Descriptor(cudnn##kind##Descriptor_t *descriptor) {           \
        *descriptor = (void *)&opaque;                                                             \
        return CUDNN_STATUS_SUCCESS;                                                               \
    }
CREATE(Activation)
CREATE(Convolution)
CREATE(CTCLoss)
CREATE(Dropout)
CREATE(Filter)
CREATE(Pooling)
CREATE(RNNData)
CREATE(SpatialTransformer)

cudnnStatus_t cudnnBackendCreateDescriptor(UNUSED cudnnBackendDescriptorType_t type,
                                           cudnnBackendDescriptor_t *descriptor) {
    *descriptor = (void *)&opaque;
    return CUDNN_STATUS_SUCCESS;
}

/* Enough for a caller to find the one engine, which has no knobs and no notes. */
cudnnStatus_t cudnnBackendGetAttribute(UNUSED cudnnBackendDescriptor_t const descriptor,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t wanted,
                                       int64_t *count, void *out) {
    bool is_number = type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_INT32;
    if (type == CUDNN_TYPE_INT32 && wanted && out) *(int32_t *)out = 0;
    if (type == CUDNN_TYPE_INT64 && wanted && out)
        *(int64_t *)out = name == CUDNN_ATTR_OPERATIONGRAPH_ENGINE_GLOBAL_COUNT;
    if (count)
        *count = is_number || name == CUDNN_ATTR_ENGINEHEUR_RESULTS ||
                 name == CUDNN_ATTR_ENGINECFG_ENGINE ||
                 name == CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG;
    return CUDNN_STATUS_SUCCESS;
}

#define TENSOR UNUSED const cudnnTensorDescriptor_t
#define ACTIVATION UNUSED const cudnnActivationDescriptor_t activation
#define BATCH_NORM UNUSED cudnnBatchNormMode_t mode, UNUSED cudnnBatchNormOps_t operations
#define NEEDS_NOTHING(name, ...)                                                                   \
    cudnnStatus_t name(UNUSED cudnnHandle_t handle, ##__VA_ARGS__, size_t *size) {                 \
        *size = 0;                                                                                 \
        return CUDNN_STATUS_SUCCESS;                                                               \
    }
NEEDS_NOTHING(cudnnDropoutGetStatesSize)
NEEDS_NOTHING(cudnnGetBatchNormalizationForwardTrainingExWorkspaceSize, BATCH_NORM, TENSOR x,
              TENSOR z, TENSOR y, TENSOR scale, ACTIVATION)
NEEDS_NOTHING(cudnnGetBatchNormalizationBackwardExWorkspaceSize, BATCH_NORM, TENSOR x, TENSOR y,
              TENSOR dy, TENSOR dz, TENSOR dx, TENSOR scale, ACTIVATION)
NEEDS_NOTHING(cudnnGetBatchNormalizationTrainingExReserveSpaceSize, BATCH_NORM, ACTIVATION,
              TENSOR x)
NEEDS_NOTHING(cudnnGetCTCLossWorkspaceSize, TENSOR probabilities, TENSOR gradients,
              UNUSED const int *labels, UNUSED const int *label_lengths,
              UNUSED const int *input_lengths, UNUSED cudnnCTCLossAlgo_t algorithm,
              UNUSED cudnnCTCLossDescriptor_t loss)
NEEDS_NOTHING(cudnnGetCTCLossWorkspaceSize_v8, UNUSED cudnnCTCLossAlgo_t algorithm,
              UNUSED cudnnCTCLossDescriptor_t loss, TENSOR probabilities, TENSOR gradients)
