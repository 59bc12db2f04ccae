/* A recurrent network's weights are one buffer, whose size and layout the caller asks cuDNN for. */
#include <cudnn.h>
#include <stdlib.h>
#include <string.h>

#include "../cuda/services.h"

struct cudnnTensorStruct {
    cudnnDataType_t type;
    int rank, sizes[CUDNN_DIM_MAX], strides[CUDNN_DIM_MAX];
};

struct cudnnRNNStruct {
    cudnnDataType_t type;
    int gates, directions, layers;
    /* A layer's output is narrower than its hidden state where it is projected. */
    int input, hidden, output;
};

#define LIFETIME(kind)                                                                             \
    cudnnStatus_t cudnnCreate##kind##Descriptor(cudnn##kind##Descriptor_t *descriptor) {           \
        *descriptor = calloc(1, sizeof **descriptor);                                              \
        return *descriptor ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_INTERNAL_ERROR;                   \
    }                                                                                              \
    cudnnStatus_t cudnnDestroy##kind##Descriptor(cudnn##kind##Descriptor_t descriptor) {           \
        free(descriptor);                                                                          \
        return CUDNN_STATUS_SUCCESS;                                                               \
    }
LIFETIME(Tensor)
LIFETIME(RNN)

cudnnStatus_t cudnnSetTensorNdDescriptor(cudnnTensorDescriptor_t tensor, cudnnDataType_t type,
                                         int rank, const int sizes[], const int strides[]) {
    if (rank < 0 || rank > CUDNN_DIM_MAX) return CUDNN_STATUS_BAD_PARAM;
    tensor->type = type;
    tensor->rank = rank;
    memcpy(tensor->sizes, sizes, rank * sizeof *sizes);
    memcpy(tensor->strides, strides, rank * sizeof *strides);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetTensorNdDescriptor(const cudnnTensorDescriptor_t tensor, int wanted,
                                         cudnnDataType_t *type, int *rank, int sizes[],
                                         int strides[]) {
    *type = tensor->type;
    *rank = tensor->rank;
    for (int i = 0; i < wanted && i < tensor->rank; i++) {
        sizes[i] = tensor->sizes[i];
        strides[i] = tensor->strides[i];
    }
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetRNNDescriptor_v8(cudnnRNNDescriptor_t rnn, UNUSED cudnnRNNAlgo_t algorithm,
                                       cudnnRNNMode_t cell, UNUSED cudnnRNNBiasMode_t bias,
                                       cudnnDirectionMode_t direction,
                                       UNUSED cudnnRNNInputMode_t input_mode, cudnnDataType_t type,
                                       UNUSED cudnnDataType_t precision,
                                       UNUSED cudnnMathType_t math, int32_t input, int32_t hidden,
                                       int32_t projection, int32_t layers,
                                       UNUSED cudnnDropoutDescriptor_t dropout,
                                       UNUSED uint32_t flags) {
    *rnn = (struct cudnnRNNStruct){
        .type = type,
        .gates = cell == CUDNN_LSTM ? 4 : cell == CUDNN_GRU ? 3 : 1,
        .directions = direction == CUDNN_BIDIRECTIONAL ? 2 : 1,
        .layers = layers,
        .input = input,
        .hidden = hidden,
        .output = projection ? projection : hidden,
    };
    return CUDNN_STATUS_SUCCESS;
}

static size_t item_bytes(cudnnRNNDescriptor_t rnn) {
    return rnn->type == CUDNN_DATA_DOUBLE ? 8 : rnn->type == CUDNN_DATA_FLOAT ? 4 : 2;
}

/* Each direction of a layer has a matrix per gate for its input, then one per gate for its own
   output, then the projection if there is one. All but the projection have a bias. */
static int biases(cudnnRNNDescriptor_t rnn) { return 2 * rnn->gates; }
static int matrices(cudnnRNNDescriptor_t rnn) { return biases(rnn) + (rnn->output != rnn->hidden); }

static int columns(cudnnRNNDescriptor_t rnn, int layer, int matrix) {
    if (matrix >= rnn->gates) return rnn->output;
    return layer < rnn->directions ? rnn->input : rnn->output * rnn->directions;
}

/* In items. `layer` counts each direction. The biases follow the last layer's matrices. */
static size_t matrix_offset(cudnnRNNDescriptor_t rnn, int layer, int matrix) {
    size_t offset = 0;
    for (int i = 0; i < layer * matrices(rnn) + matrix; i++)
        offset += (size_t)rnn->hidden * columns(rnn, i / matrices(rnn), i % matrices(rnn));
    return offset;
}

static size_t bias_offset(cudnnRNNDescriptor_t rnn, int layer, int matrix) {
    size_t first = matrix_offset(rnn, rnn->layers * rnn->directions, 0);
    return first + (size_t)(layer * biases(rnn) + matrix) * rnn->hidden;
}

cudnnStatus_t cudnnGetRNNWeightSpaceSize(UNUSED cudnnHandle_t handle, cudnnRNNDescriptor_t rnn,
                                         size_t *size) {
    *size = bias_offset(rnn, rnn->layers * rnn->directions, 0) * item_bytes(rnn);
    return CUDNN_STATUS_SUCCESS;
}

static void describe(cudnnTensorDescriptor_t tensor, cudnnDataType_t type, int rows, int width) {
    if (tensor)
        *tensor = (struct cudnnTensorStruct){type, 3, {1, rows, width}, {rows * width, width, 1}};
}

cudnnStatus_t cudnnGetRNNWeightParams(UNUSED cudnnHandle_t handle, cudnnRNNDescriptor_t rnn,
                                      int32_t layer, UNUSED size_t size, const void *space,
                                      int32_t matrix, cudnnTensorDescriptor_t weight,
                                      void **weight_start, cudnnTensorDescriptor_t bias,
                                      void **bias_start) {
    if (matrix < 0 || matrix >= matrices(rnn)) return CUDNN_STATUS_BAD_PARAM;
    char *start = (char *)space;
    bool projects = matrix == biases(rnn);
    if (projects) describe(weight, rnn->type, rnn->output, rnn->hidden);
    else describe(weight, rnn->type, rnn->hidden, columns(rnn, layer, matrix));
    describe(bias, rnn->type, projects ? 0 : rnn->hidden, 1);
    if (weight_start) *weight_start = start + matrix_offset(rnn, layer, matrix) * item_bytes(rnn);
    if (bias_start)
        *bias_start = projects ? NULL : start + bias_offset(rnn, layer, matrix) * item_bytes(rnn);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetRNNTempSpaceSizes(UNUSED cudnnHandle_t handle,
                                        UNUSED cudnnRNNDescriptor_t rnn,
                                        UNUSED cudnnForwardMode_t mode,
                                        UNUSED cudnnRNNDataDescriptor_t input, size_t *workspace,
                                        size_t *reserve) {
    if (workspace) *workspace = 0;
    if (reserve) *reserve = 0;
    return CUDNN_STATUS_SUCCESS;
}
