/* The older API's description of a tensor, which callers may read back. */
#include "handle.h"

struct cudnnTensorStruct {
    cudnnDataType_t type;
    int rank, dimensions[CUDNN_DIM_MAX], strides[CUDNN_DIM_MAX];
};

DESCRIPTOR(Tensor, struct cudnnTensorStruct)

cudnnStatus_t cudnnSetTensorNdDescriptor(cudnnTensorDescriptor_t tensor, cudnnDataType_t type,
                                         int rank, const int dimensions[], const int strides[]) {
    if (rank < 1 || rank > CUDNN_DIM_MAX) return CUDNN_STATUS_BAD_PARAM;
    tensor->type = type;
    tensor->rank = rank;
    memcpy(tensor->dimensions, dimensions, rank * sizeof *dimensions);
    memcpy(tensor->strides, strides, rank * sizeof *strides);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetTensorNdDescriptor(const cudnnTensorDescriptor_t tensor, int room,
                                         cudnnDataType_t *type, int *rank, int dimensions[],
                                         int strides[]) {
    *type = tensor->type;
    *rank = tensor->rank;
    for (int index = 0; index < room && index < tensor->rank; index++) {
        dimensions[index] = tensor->dimensions[index];
        strides[index] = tensor->strides[index];
    }
    return CUDNN_STATUS_SUCCESS;
}
