/* Streams, events, capture and graphs. The handles are the driver's own. */
#include "runtime.h"

/* cuda.h declares this under one name or the other, depending on its version. */
CUresult cuStreamGetCaptureInfo_v3(CUstream, CUstreamCaptureStatus *, cuuint64_t *, CUgraph *,
                                   const CUgraphNode **, const CUgraphEdgeData **, size_t *);

cudaError_t cudaStreamCreateWithPriority(cudaStream_t *stream, unsigned flags, int priority) {
    return IN_CONTEXT(cuStreamCreateWithPriority(stream, flags, priority));
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned flags) {
    return IN_CONTEXT(cuStreamCreate(stream, flags));
}

cudaError_t cudaStreamCreate(cudaStream_t *stream) { return IN_CONTEXT(cuStreamCreate(stream, 0)); }
cudaError_t cudaStreamDestroy(cudaStream_t stream) { return finish(cuStreamDestroy(stream)); }
cudaError_t cudaStreamQuery(cudaStream_t stream) {
    return ON_STREAM(stream, cuStreamQuery(stream));
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    return ON_STREAM(stream, cuStreamSynchronize(stream));
}

cudaError_t cudaStreamGetPriority(cudaStream_t stream, int *priority) {
    return ON_STREAM(stream, cuStreamGetPriority(stream, priority));
}

cudaError_t cudaStreamGetFlags(cudaStream_t stream, unsigned *flags) {
    return ON_STREAM(stream, cuStreamGetFlags(stream, flags));
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
    return ON_STREAM(stream, cuStreamWaitEvent(stream, event, flags));
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void *argument) {
    return ON_STREAM(stream, cuLaunchHostFunc(stream, function, argument));
}

cudaError_t cudaStreamAddCallback(cudaStream_t stream, cudaStreamCallback_t callback,
                                  void *argument, UNUSED unsigned flags) {
    cudaError_t error = ON_STREAM(stream, emu_enqueue(stream, HOST_NODE, NULL));
    if (!error) callback(stream, cudaSuccess, argument);
    return error;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags) {
    return IN_CONTEXT(cuEventCreate(event, flags));
}

cudaError_t cudaEventCreate(cudaEvent_t *event) { return cudaEventCreateWithFlags(event, 0); }
cudaError_t cudaEventDestroy(cudaEvent_t event) { return finish(cuEventDestroy(event)); }
cudaError_t cudaEventQuery(cudaEvent_t event) { return finish(cuEventQuery(event)); }
cudaError_t cudaEventSynchronize(cudaEvent_t event) { return finish(cuEventSynchronize(event)); }

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags) {
    return ON_STREAM(stream, cuEventRecordWithFlags(event, stream, flags));
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
    return cudaEventRecordWithFlags(event, stream, 0);
}

cudaError_t cudaEventElapsedTime(float *milliseconds, cudaEvent_t start, cudaEvent_t end) {
    return finish(cuEventElapsedTime(milliseconds, start, end));
}

/* The exporter's work is done already, so any event will do for the importer. */
cudaError_t cudaIpcOpenEventHandle(cudaEvent_t *event, UNUSED cudaIpcEventHandle_t handle) {
    return cudaEventCreateWithFlags(event, cudaEventDisableTiming);
}

cudaError_t cudaThreadExchangeStreamCaptureMode(enum cudaStreamCaptureMode *mode) {
    return finish(cuThreadExchangeStreamCaptureMode((CUstreamCaptureMode *)mode));
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, enum cudaStreamCaptureMode mode) {
    return ON_STREAM(stream, cuStreamBeginCapture(stream, (CUstreamCaptureMode)mode));
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *graph) {
    return ON_STREAM(stream, cuStreamEndCapture(stream, graph));
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, enum cudaStreamCaptureStatus *status) {
    return ON_STREAM(stream, cuStreamIsCapturing(stream, (CUstreamCaptureStatus *)status));
}

#if CUDART_VERSION < 13000
cudaError_t cudaStreamGetCaptureInfo_v2(cudaStream_t stream, enum cudaStreamCaptureStatus *status,
                                        unsigned long long *id, cudaGraph_t *graph,
                                        const cudaGraphNode_t **dependencies, size_t *count) {
    return cudaStreamGetCaptureInfo_v3(stream, status, id, graph, dependencies, NULL, count);
}
#else
#define cudaStreamGetCaptureInfo_v3 cudaStreamGetCaptureInfo
#endif

cudaError_t cudaStreamGetCaptureInfo_v3(cudaStream_t stream, enum cudaStreamCaptureStatus *status,
                                        unsigned long long *id, cudaGraph_t *graph,
                                        const cudaGraphNode_t **dependencies,
                                        const cudaGraphEdgeData **edges, size_t *count) {
    return ON_STREAM(stream, cuStreamGetCaptureInfo_v3(stream, (void *)status, (void *)id, graph,
                                                       dependencies, (void *)edges, count));
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return finish(cuGraphDestroy(graph)); }

cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t *nodes, size_t *count) {
    return finish(cuGraphGetNodes(graph, nodes, count));
}

cudaError_t cudaGraphNodeGetType(cudaGraphNode_t node, enum cudaGraphNodeType *type) {
    return finish(cuGraphNodeGetType(node, (CUgraphNodeType *)type));
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t *executable, cudaGraph_t graph,
                                          unsigned long long flags) {
    return IN_CONTEXT(cuGraphInstantiateWithFlags(executable, graph, flags));
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t *executable, cudaGraph_t graph,
                                 unsigned long long flags) {
    return cudaGraphInstantiateWithFlags(executable, graph, flags);
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
    return finish(cuGraphExecDestroy(executable));
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
    return ON_STREAM(stream, cuGraphLaunch(executable, stream));
}
