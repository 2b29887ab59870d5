/* The older API, by which frameworks run normalisation, pooling and activations. Each is one short
 * kernel that needs no workspace, so nothing that is said about it has to be kept.
 */
#include "handle.h"

DESCRIPTOR(Activation, char)
DESCRIPTOR(Convolution, char)
DESCRIPTOR(Filter, char)
DESCRIPTOR(Pooling, char)

static cudnnStatus_t accept(void) { return CUDNN_STATUS_SUCCESS; }
ALIAS(cudnnAdvVersionCheck, accept);
ALIAS(cudnnCnnVersionCheck, accept);
ALIAS(cudnnGraphVersionCheck, accept);
ALIAS(cudnnOpsVersionCheck, accept);
ALIAS(cudnnSetActivationDescriptor, accept);
ALIAS(cudnnSetConvolutionGroupCount, accept);
ALIAS(cudnnSetConvolutionMathType, accept);
ALIAS(cudnnSetConvolutionNdDescriptor, accept);
ALIAS(cudnnSetFilterNdDescriptor, accept);
ALIAS(cudnnSetPooling2dDescriptor, accept);
ALIAS(cudnnSetPoolingNdDescriptor, accept);

static cudnnStatus_t run_short(cudnnHandle_t handle) { return run_layer(handle, 0); }
ALIAS(cudnnActivationForward, run_short);
ALIAS(cudnnAddTensor, run_short);
ALIAS(cudnnBatchNormalizationBackward, run_short);
ALIAS(cudnnBatchNormalizationBackwardEx, run_short);
ALIAS(cudnnBatchNormalizationForwardInference, run_short);
ALIAS(cudnnBatchNormalizationForwardTraining, run_short);
ALIAS(cudnnBatchNormalizationForwardTrainingEx, run_short);
ALIAS(cudnnPoolingBackward, run_short);
ALIAS(cudnnPoolingForward, run_short);

#define NORMALIZATION cudnnHandle_t handle, cudnnBatchNormMode_t mode, cudnnBatchNormOps_t operations

cudnnStatus_t cudnnGetBatchNormalizationForwardTrainingExWorkspaceSize(
    NORMALIZATION, cudnnTensorDescriptor_t x, cudnnTensorDescriptor_t z, cudnnTensorDescriptor_t y,
    cudnnTensorDescriptor_t scale, cudnnActivationDescriptor_t activation, size_t *bytes) {
    *bytes = 0;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetBatchNormalizationBackwardExWorkspaceSize(
    NORMALIZATION, cudnnTensorDescriptor_t x, cudnnTensorDescriptor_t y, cudnnTensorDescriptor_t dy,
    cudnnTensorDescriptor_t dz, cudnnTensorDescriptor_t dx, cudnnTensorDescriptor_t scale,
    cudnnActivationDescriptor_t activation, size_t *bytes) {
    *bytes = 0;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetBatchNormalizationTrainingExReserveSpaceSize(
    NORMALIZATION, cudnnActivationDescriptor_t activation, cudnnTensorDescriptor_t x,
    size_t *bytes) {
    *bytes = 0;
    return CUDNN_STATUS_SUCCESS;
}
