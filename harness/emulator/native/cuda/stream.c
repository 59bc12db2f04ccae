/* Streams and events. Work is done the moment it is enqueued, unless it needs another rank. */
#include <time.h>

#include "driver.h"

CUstream streams;

static CUstream default_streams[MAX_GPUS];
static _Thread_local CUstream thread_streams[MAX_GPUS];

static CUstream add_stream(CUdevice device, unsigned flags, int priority) {
    LOCKED;
    CUstream stream = NEW(struct CUstream_st);
    *stream = (struct CUstream_st){
        .next = streams, .device = device, .flags = flags, .priority = priority};
    return streams = stream;
}

CUresult cuStreamCreateWithPriority(CUstream *stream, unsigned flags, int priority) {
    CUdevice device;
    TRY(active_device(&device));
    TRY(emu_charge(device, HANDLES, box.handles_stream));
    *stream = add_stream(device, flags, priority);
    return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    return cuStreamCreateWithPriority(stream, flags, 0);
}

CUresult cuStreamDestroy(CUstream stream) {
    LOCKED;
    TRY(check_initialised());
    CUstream *link = &streams;
    while (*link && *link != stream) link = &(*link)->next;
    if (!*link) return CUDA_ERROR_INVALID_HANDLE;
    *link = stream->next;
    emu_charge(stream->device, HANDLES, -box.handles_stream);
    free(stream);
    return CUDA_SUCCESS;
}

CUresult stream_resolve(CUstream *stream) {
    LOCKED;
    CUdevice device;
    if (*stream && *stream != CU_STREAM_LEGACY && *stream != CU_STREAM_PER_THREAD)
        return check_initialised();
    TRY(active_device(&device));
    CUstream *slot = (*stream == CU_STREAM_PER_THREAD ? thread_streams : default_streams) + device;
    if (!*slot) *slot = add_stream(device, 0, 0);
    *stream = *slot;
    return CUDA_SUCCESS;
}

/* The legacy default stream waits for every blocking stream, which one that captures forbids. */
static CUresult use(CUstream *stream) {
    TRY(stream_resolve(stream));
    if (*stream != default_streams[(*stream)->device]) return CUDA_SUCCESS;
    for (Capture *capture = captures; capture; capture = capture->next)
        if (capture->blocking && capture->device == (*stream)->device)
            return capture_invalidate(capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    return CUDA_SUCCESS;
}

CUresult emu_enqueue(CUstream stream, NodeKind kind, bool *captured) {
    LOCKED;
    TRY(use(&stream));
    if (captured) *captured = stream->capture != NULL;
    if (kind == KERNEL_NODE || kind == BLAS_NODE) values_forget();
    return stream->capture ? capture_add_node(stream, kind) : CUDA_SUCCESS;
}

static CUresult stream_backlog(CUstream stream, Backlog *backlog) {
    LOCKED;
    TRY(use(&stream));
    if (stream->capture)
        return capture_invalidate(stream->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    *backlog = stream->backlog;
    return CUDA_SUCCESS;
}

CUresult stream_drain(CUstream stream) {
    Backlog backlog;
    TRY(stream_backlog(stream, &backlog));
    backlog_await(&backlog);
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
    TRY(check_unsafe_call());
    return stream_drain(stream);
}

CUresult cuStreamQuery(CUstream stream) {
    Backlog backlog;
    TRY(check_unsafe_call());
    TRY(stream_backlog(stream, &backlog));
    return backlog_is_done(&backlog) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

static CUresult device_backlog(CUdevice device, Backlog *backlog) {
    LOCKED;
    for (Capture *capture = captures; capture; capture = capture->next)
        if (capture->device == device)
            return capture_invalidate(capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    for (CUstream stream = streams; stream; stream = stream->next)
        if (stream->device == device) backlog_merge(backlog, &stream->backlog);
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize_v2(CUcontext context) {
    CUdevice device;
    Backlog backlog = {0};
    TRY(context_device(context, &device));
    TRY(device_backlog(device, &backlog));
    backlog_await(&backlog);
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void) { return cuCtxSynchronize_v2(NULL); }

CUresult cuStreamGetPriority(CUstream stream, int *priority) {
    TRY(stream_resolve(&stream));
    *priority = stream->priority;
    return CUDA_SUCCESS;
}

CUresult cuStreamGetFlags(CUstream stream, unsigned *flags) {
    TRY(stream_resolve(&stream));
    *flags = stream->flags;
    return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext *context) {
    TRY(stream_resolve(&stream));
    *context = primary_context(stream->device);
    return CUDA_SUCCESS;
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void *argument) {
    bool captured;
    TRY(emu_enqueue(stream, HOST_NODE, &captured));
    if (!captured) function(argument);
    return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
    CUdevice device;
    TRY(active_device(&device));
    *event = NEW(struct CUevent_st);
    (*event)->flags = flags;
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
    TRY(check_initialised());
    free(event);
    return CUDA_SUCCESS;
}

CUresult cuEventRecordWithFlags(CUevent event, CUstream stream, unsigned flags) {
    LOCKED;
    struct timespec now;
    if (!event) return CUDA_ERROR_INVALID_HANDLE;
    TRY(use(&stream));
    if (stream->capture && flags & CU_EVENT_RECORD_EXTERNAL)
        TRY(capture_add_node(stream, EVENT_NODE));
    clock_gettime(CLOCK_MONOTONIC, &now);
    event->recorded_ms = now.tv_sec * 1e3 + now.tv_nsec / 1e6;
    event->backlog = stream->backlog;
    event->frontier = stream->frontier;
    event->capture_id = stream->capture && !flags ? stream->capture->id : 0;
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
    return cuEventRecordWithFlags(event, stream, 0);
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
    LOCKED;
    if (!event) return CUDA_ERROR_INVALID_HANDLE;
    TRY(use(&stream));
    if (stream->capture && flags & CU_EVENT_WAIT_EXTERNAL)
        return capture_add_node(stream, EVENT_NODE);
    Capture *capture = capture_by_id(event->capture_id);
    if (capture && stream == default_streams[stream->device])
        return capture_invalidate(capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    if (capture) return capture_join(stream, event);
    backlog_merge(&stream->backlog, &event->backlog);
    return CUDA_SUCCESS;
}

static CUresult event_backlog(CUevent event, Backlog *backlog) {
    LOCKED;
    if (!event) return CUDA_ERROR_INVALID_HANDLE;
    Capture *capture = capture_by_id(event->capture_id);
    if (capture) return capture_invalidate(capture, CUDA_ERROR_CAPTURED_EVENT);
    TRY(check_unsafe_call());
    *backlog = event->backlog;
    return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event) {
    Backlog backlog;
    TRY(event_backlog(event, &backlog));
    return backlog_is_done(&backlog) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuEventSynchronize(CUevent event) {
    Backlog backlog;
    TRY(event_backlog(event, &backlog));
    backlog_await(&backlog);
    return CUDA_SUCCESS;
}

#undef cuEventElapsedTime
CUresult cuEventElapsedTime_v2(float *milliseconds, CUevent start, CUevent end) {
    if (!start || !end || !start->recorded_ms || !end->recorded_ms)
        return CUDA_ERROR_INVALID_HANDLE;
    if ((start->flags | end->flags) & CU_EVENT_DISABLE_TIMING) return CUDA_ERROR_INVALID_HANDLE;
    /* Autotuners repeat a kernel until a time budget is spent. A slow clock keeps them short. */
    *milliseconds = (float)(end->recorded_ms - start->recorded_ms) + 10;
    return CUDA_SUCCESS;
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
    return cuEventElapsedTime_v2(milliseconds, start, end);
}
