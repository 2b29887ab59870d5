/* The graph API, by which frameworks run convolutions.
 *
 * A caller describes tensors, builds operations from them and a graph from those, asks which
 * engines can run it, and makes a plan from one. The engines here are all alike, and there are
 * several so that a framework has to time them to choose. All that is handed from each descriptor
 * to the next is how much arithmetic there is, and which engine was chosen.
 */
#include "handle.h"

enum { ENGINES = 8, WORKSPACE_BYTES = 1 << 20 };

struct descriptor {
    double multiplications;
    int64_t engine;
    double elements, first_dimension; /* Of a tensor. */
    double outputs, weights_per_output; /* Of a convolution. */
};

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type,
                                           cudnnBackendDescriptor_t *descriptor) {
    *descriptor = calloc(1, sizeof(struct descriptor));
    return *descriptor ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_INTERNAL_ERROR;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
    free(descriptor);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t handle,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t count,
                                       const void *values) {
    struct descriptor *descriptor = handle, *const *parts = values;
    const int64_t *dimensions = values;
    switch (name) {
    case CUDNN_ATTR_TENSOR_DIMENSIONS:
        descriptor->first_dimension = descriptor->elements = dimensions[0];
        for (int64_t index = 1; index < count; index++) descriptor->elements *= dimensions[index];
        break;
    case CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY:
        descriptor->outputs = parts[0]->elements;
        break;
    case CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW:
        descriptor->weights_per_output = parts[0]->elements / parts[0]->first_dimension;
        break;
    case CUDNN_ATTR_ENGINE_GLOBAL_INDEX: descriptor->engine = *(const int64_t *)values; break;
    case CUDNN_ATTR_ENGINECFG_ENGINE:
    case CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG: *descriptor = *parts[0]; break;
    case CUDNN_ATTR_OPERATIONGRAPH_OPS:
    case CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH:
    case CUDNN_ATTR_ENGINE_OPERATION_GRAPH:
        descriptor->multiplications = 0;
        for (int64_t index = 0; index < count; index++)
            descriptor->multiplications += parts[index]->multiplications;
        break;
    default: break;
    }
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t handle) {
    struct descriptor *descriptor = handle;
    if (descriptor->outputs)
        descriptor->multiplications = descriptor->outputs * descriptor->weights_per_output;
    return CUDNN_STATUS_SUCCESS;
}

/* Whatever is not named here, such as an engine's knobs and notes, is an empty list. */
cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t const handle,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t room,
                                       int64_t *count, void *values) {
    int64_t found = 1, unwanted, *number = room && values ? values : &unwanted;
    /* Where the answer is a descriptor, the caller has made the one that is to be filled. */
    struct descriptor *descriptor = handle, **filled = values;
    switch (name) {
    case CUDNN_ATTR_ENGINEHEUR_RESULTS:
        found = room && values && room < ENGINES ? room : ENGINES;
        for (int64_t index = 0; room && values && index < found; index++)
            *filled[index] = (struct descriptor){descriptor->multiplications, .engine = index};
        break;
    case CUDNN_ATTR_ENGINECFG_ENGINE:
    case CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG:
        if (room && values) *filled[0] = *descriptor;
        break;
    case CUDNN_ATTR_OPERATIONGRAPH_ENGINE_GLOBAL_COUNT: *number = ENGINES; break;
    case CUDNN_ATTR_ENGINE_GLOBAL_INDEX: *number = descriptor->engine; break;
    case CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE: *number = WORKSPACE_BYTES; break;
    default: found = 0;
    }
    if (count) *count = found;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan,
                                  cudnnBackendDescriptor_t pointers) {
    return run_layer(handle, ((struct descriptor *)plan)->multiplications);
}
