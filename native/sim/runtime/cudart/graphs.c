/* Capturing a stream's work as a graph, and launching it. */
#include "runtime.h"

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, enum cudaStreamCaptureMode mode) {
    return IN_CONTEXT(DRIVER(cuStreamBeginCapture, 10010)(stream, (CUstreamCaptureMode)mode));
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *graph) {
    return IN_CONTEXT(DRIVER(cuStreamEndCapture, 10000)(stream, graph));
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, enum cudaStreamCaptureStatus *status) {
    return IN_CONTEXT(DRIVER(cuStreamIsCapturing, 10000)(stream, (void *)status));
}

#if CUDART_VERSION >= 13000
cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, enum cudaStreamCaptureStatus *status,
                                     unsigned long long *id, cudaGraph_t *graph,
                                     const cudaGraphNode_t **after, const cudaGraphEdgeData **edges,
                                     size_t *count) {
    return IN_CONTEXT(DRIVER(cuStreamGetCaptureInfo, 12030)(stream, (void *)status, (void *)id,
                                                            graph, after, (void *)edges, count));
}
#else
cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, enum cudaStreamCaptureStatus *status,
                                     unsigned long long *id, cudaGraph_t *graph,
                                     const cudaGraphNode_t **after, size_t *count) {
    return IN_CONTEXT(DRIVER(cuStreamGetCaptureInfo, 11030)(stream, (void *)status, (void *)id,
                                                            graph, after, count));
}
#endif

cudaError_t cudaThreadExchangeStreamCaptureMode(enum cudaStreamCaptureMode *mode) {
    return IN_DRIVER(DRIVER(cuThreadExchangeStreamCaptureMode, 10010)((void *)mode));
}

cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t *nodes, size_t *count) {
    return IN_DRIVER(DRIVER(cuGraphGetNodes, 10000)(graph, nodes, count));
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
    return IN_DRIVER(DRIVER(cuGraphDestroy, 10000)(graph));
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t *executable, cudaGraph_t graph,
                                          unsigned long long flags) {
    return IN_CONTEXT(DRIVER(cuGraphInstantiateWithFlags, 11040)(executable, graph, flags));
}
ALIAS(cudaGraphInstantiate, cudaGraphInstantiateWithFlags);

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
    return IN_CONTEXT(DRIVER(cuGraphLaunch, 10000)(executable, stream));
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
    return IN_DRIVER(DRIVER(cuGraphExecDestroy, 10000)(executable));
}

cudaError_t cudaDeviceGetGraphMemAttribute(int device, enum cudaGraphMemAttributeType which,
                                           void *value) {
    return IN_DRIVER(
        DRIVER(cuDeviceGetGraphMemAttribute, 11040)(device, (CUgraphMem_attribute)which, value));
}

cudaError_t cudaDeviceSetGraphMemAttribute(int device, enum cudaGraphMemAttributeType which,
                                           void *value) {
    return IN_DRIVER(
        DRIVER(cuDeviceSetGraphMemAttribute, 11040)(device, (CUgraphMem_attribute)which, value));
}
