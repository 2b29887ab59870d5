/* Recurrent layers. Frameworks keep all the weights in one block, and ask where each one lies.
 *
 * Each direction of each layer has, in this order: a matrix on its input for each gate, one on its
 * state for each gate, its projection if it has one, and a bias for each of those gates' matrices.
 */
#include "handle.h"

enum { STATE_BYTES = 1 << 20, WORKSPACE_BYTES = 1 << 20 };

struct cudnnRNNStruct {
    cudnnDataType_t type;
    int gates, directions, layers, inputs, hidden, outputs;
};

struct cudnnRNNDataStruct {
    double steps; /* Of all the sequences together. */
};

struct cudnnDropoutStruct {
    char unused;
};

DESCRIPTOR(Dropout, struct cudnnDropoutStruct)
DESCRIPTOR(RNN, struct cudnnRNNStruct)
DESCRIPTOR(RNNData, struct cudnnRNNDataStruct)

static cudnnStatus_t accept(void) { return CUDNN_STATUS_SUCCESS; }
ALIAS(cudnnSetDropoutDescriptor, accept);
ALIAS(cudnnRestoreDropoutDescriptor, accept);

cudnnStatus_t cudnnDropoutGetStatesSize(cudnnHandle_t handle, size_t *bytes) {
    *bytes = STATE_BYTES;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetRNNDescriptor_v8(cudnnRNNDescriptor_t rnn, cudnnRNNAlgo_t algorithm,
                                       cudnnRNNMode_t cell, cudnnRNNBiasMode_t bias,
                                       cudnnDirectionMode_t direction, cudnnRNNInputMode_t input,
                                       cudnnDataType_t type, cudnnDataType_t precision,
                                       cudnnMathType_t math, int32_t inputs, int32_t hidden,
                                       int32_t projected, int32_t layers,
                                       cudnnDropoutDescriptor_t dropout, uint32_t flags) {
    int gates = cell == CUDNN_LSTM ? 4 : cell == CUDNN_GRU ? 3 : 1;
    int directions = direction == CUDNN_BIDIRECTIONAL ? 2 : 1;
    *rnn = (struct cudnnRNNStruct){type, gates, directions, layers, inputs, hidden,
                                   projected ? projected : hidden};
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetRNNDataDescriptor(cudnnRNNDataDescriptor_t data, cudnnDataType_t type,
                                        cudnnRNNDataLayout_t layout, int longest, int batch,
                                        int width, const int lengths[], void *padding) {
    data->steps = (double)longest * batch;
    return CUDNN_STATUS_SUCCESS;
}

static size_t bytes_of(cudnnRNNDescriptor_t rnn, size_t elements) {
    return elements * (rnn->type == CUDNN_DATA_DOUBLE ? 8 : rnn->type == CUDNN_DATA_FLOAT ? 4 : 2);
}

/* A `layer` here counts each direction apart. Matrix number 2 * gates is the projection. */
static size_t matrix_elements(cudnnRNNDescriptor_t rnn, int layer, int matrix) {
    if (matrix == 2 * rnn->gates && rnn->outputs == rnn->hidden) return 0;
    int inputs = layer < rnn->directions ? rnn->inputs : rnn->directions * rnn->outputs;
    return (size_t)rnn->hidden * (matrix < rnn->gates ? inputs : rnn->outputs);
}

static size_t elements_before(cudnnRNNDescriptor_t rnn, int layer, int matrix) {
    size_t elements = 0, biases = 2 * (size_t)rnn->gates * rnn->hidden;
    if (layer > 0) elements = elements_before(rnn, layer - 1, 2 * rnn->gates + 1) + biases;
    while (matrix-- > 0) elements += matrix_elements(rnn, layer, matrix);
    return elements;
}

static size_t all_elements(cudnnRNNDescriptor_t rnn) {
    return elements_before(rnn, rnn->layers * rnn->directions, 0);
}

cudnnStatus_t cudnnGetRNNWeightSpaceSize(cudnnHandle_t handle, cudnnRNNDescriptor_t rnn,
                                         size_t *bytes) {
    *bytes = bytes_of(rnn, all_elements(rnn));
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetRNNWeightParams(cudnnHandle_t handle, cudnnRNNDescriptor_t rnn, int32_t layer,
                                      size_t bytes, const void *weights, int32_t matrix,
                                      cudnnTensorDescriptor_t matrix_shape, void **matrix_at,
                                      cudnnTensorDescriptor_t bias_shape, void **bias_at) {
    int columns = (int)(matrix_elements(rnn, layer, matrix) / rnn->hidden);
    size_t bias = elements_before(rnn, layer, 2 * rnn->gates + 1) + (size_t)matrix * rnn->hidden;
    if (matrix_shape)
        cudnnSetTensorNdDescriptor(matrix_shape, rnn->type, 3, (int[]){1, rnn->hidden, columns},
                                   (int[]){rnn->hidden * columns, columns, 1});
    if (bias_shape)
        cudnnSetTensorNdDescriptor(bias_shape, rnn->type, 3, (int[]){1, rnn->hidden, 1},
                                   (int[]){rnn->hidden, 1, 1});
    if (matrix_at) *matrix_at = (char *)weights + bytes_of(rnn, elements_before(rnn, layer, matrix));
    if (bias_at) *bias_at = (char *)weights + bytes_of(rnn, bias);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetRNNTempSpaceSizes(cudnnHandle_t handle, cudnnRNNDescriptor_t rnn,
                                        cudnnForwardMode_t mode, cudnnRNNDataDescriptor_t data,
                                        size_t *workspace_bytes, size_t *reserve_bytes) {
    *workspace_bytes = WORKSPACE_BYTES;
    if (reserve_bytes) *reserve_bytes = mode == CUDNN_FWD_MODE_TRAINING ? WORKSPACE_BYTES : 0;
    return CUDNN_STATUS_SUCCESS;
}

/* Every weight is multiplied once at each step. */
static cudnnStatus_t run(cudnnHandle_t handle, cudnnRNNDescriptor_t rnn, int mode,
                         const int32_t lengths[], cudnnRNNDataDescriptor_t data) {
    return run_layer(handle, data->steps * all_elements(rnn));
}
ALIAS(cudnnRNNForward, run);
ALIAS(cudnnRNNBackwardWeights_v8, run);

static cudnnStatus_t run_backward(cudnnHandle_t handle, cudnnRNNDescriptor_t rnn,
                                  const int32_t lengths[], cudnnRNNDataDescriptor_t data) {
    return run(handle, rnn, 0, lengths, data);
}
ALIAS(cudnnRNNBackwardData_v8, run_backward);
