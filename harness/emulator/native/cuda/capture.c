/* Stream capture, its spread to other streams through events, and what it forbids. */
#include "driver.h"

Capture *captures;

static _Thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

Capture *capture_by_id(cuuint64_t id) {
    Capture *capture = captures;
    while (capture && capture->id != id) capture = capture->next;
    return capture;
}

CUresult capture_invalidate(Capture *capture, CUresult error) {
    capture->invalidated = true;
    return error;
}

CUresult check_unsafe_call(void) {
    LOCKED;
    TRY(check_initialised());
    CUresult result = CUDA_SUCCESS;
    if (thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED) return result;
    for (Capture *capture = captures; capture; capture = capture->next) {
        bool forbidden = pthread_equal(capture->thread, pthread_self())
                             ? capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED
                             : capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
                                   thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
        if (forbidden) result = capture_invalidate(capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    }
    return result;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
    CUstreamCaptureMode previous = thread_mode;
    thread_mode = *mode;
    *mode = previous;
    return CUDA_SUCCESS;
}

static void close_frontier(const Frontier *frontier, CUgraph graph) {
    for (int i = 0; i < frontier->length; i++)
        graph->nodes[frontier->nodes[i]].has_successor = true;
}

CUresult capture_add_node(CUstream stream, NodeKind kind) {
    if (stream->capture->invalidated) return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    close_frontier(&stream->frontier, stream->capture->graph);
    stream->frontier.nodes[0] = graph_add_node(stream->capture->graph, kind);
    stream->frontier.length = 1;
    return CUDA_SUCCESS;
}

/* Only nodes without a successor matter: the capture must end with all of them joined. */
static void widen(Frontier *frontier, const Frontier *other, CUgraph graph) {
    for (int i = 0; i < other->length; i++) {
        int node = other->nodes[i], at = 0;
        while (at < frontier->length && frontier->nodes[at] != node) at++;
        if (at < frontier->length || graph->nodes[node].has_successor) continue;
        if (at < (int)COUNT(frontier->nodes)) frontier->nodes[frontier->length++] = node;
        else graph->nodes[node].has_successor = true;
    }
}

CUresult capture_join(CUstream stream, CUevent event) {
    Capture *capture = capture_by_id(event->capture_id);
    if (capture->invalidated) return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    if (stream->capture && stream->capture != capture) {
        stream->capture->invalidated = true;
        return capture_invalidate(capture, CUDA_ERROR_STREAM_CAPTURE_MERGE);
    }
    stream->capture = capture;
    widen(&stream->frontier, &event->frontier, capture->graph);
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
    static cuuint64_t last_id;
    LOCKED;
    if (!stream || stream == CU_STREAM_LEGACY) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    TRY(stream_resolve(&stream));
    if (stream->capture) return CUDA_ERROR_ILLEGAL_STATE;
    stream->capture = NEW(Capture);
    *stream->capture = (Capture){
        .next = captures,
        .id = ++last_id,
        .mode = mode,
        .thread = pthread_self(),
        .origin = stream,
        .device = stream->device,
        .blocking = !(stream->flags & CU_STREAM_NON_BLOCKING),
        .graph = NEW(struct CUgraph_st),
    };
    captures = stream->capture;
    return CUDA_SUCCESS;
}

static CUresult judge(const Capture *capture) {
    if (capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED &&
        !pthread_equal(capture->thread, pthread_self()))
        return CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD;
    if (capture->invalidated) return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    close_frontier(&capture->origin->frontier, capture->graph);
    for (size_t i = 0; i < capture->graph->node_count; i++)
        if (!capture->graph->nodes[i].has_successor) return CUDA_ERROR_STREAM_CAPTURE_UNJOINED;
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
    LOCKED;
    TRY(stream_resolve(&stream));
    Capture *capture = stream->capture;
    if (!capture) return CUDA_ERROR_ILLEGAL_STATE;
    if (capture->origin != stream)
        return capture_invalidate(capture, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED);

    CUresult result = judge(capture);
    if (graph) *graph = result ? NULL : capture->graph;
    if (result || !graph) cuGraphDestroy(capture->graph);
    for (CUstream member = streams; member; member = member->next)
        if (member->capture == capture) {
            member->capture = NULL;
            member->frontier.length = 0;
        }
    Capture **link = &captures;
    while (*link != capture) link = &(*link)->next;
    *link = capture->next;
    free(capture);
    return result;
}

/* Edges are not kept, so a stream never has dependencies to show. */
CUresult cuStreamGetCaptureInfo_v3(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id,
                                   CUgraph *graph, const CUgraphNode **dependencies,
                                   const CUgraphEdgeData **edges, size_t *dependency_count) {
    LOCKED;
    TRY(stream_resolve(&stream));
    Capture *capture = stream->capture;
    *status = !capture               ? CU_STREAM_CAPTURE_STATUS_NONE
              : capture->invalidated ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                     : CU_STREAM_CAPTURE_STATUS_ACTIVE;
    if (id) *id = capture ? capture->id : 0;
    if (graph) *graph = capture ? capture->graph : NULL;
    if (dependencies) *dependencies = NULL;
    if (edges) *edges = NULL;
    if (dependency_count) *dependency_count = 0;
    return CUDA_SUCCESS;
}

CUresult cuStreamGetCaptureInfo_v2(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id,
                                   CUgraph *graph, const CUgraphNode **dependencies,
                                   size_t *count) {
    return cuStreamGetCaptureInfo_v3(stream, status, id, graph, dependencies, NULL, count);
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
    return cuStreamGetCaptureInfo_v3(stream, status, NULL, NULL, NULL, NULL, NULL);
}
