/* The state of the emulated libcuda, shared among its source files. */
#pragma once

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "services.h"

/* One recursive lock guards all of it. Nothing waits for a peer while holding it. */
int driver_lock(void);
void driver_unlock(int *unused);
#define LOCKED UNUSED __attribute__((cleanup(driver_unlock))) int locked = driver_lock()

static inline int64_t round_up(int64_t size, int64_t step) {
    return (size + step - 1) / step * step;
}
static inline void *pointer(CUdeviceptr address) { return (void *)(uintptr_t)address; }

/* For our own bookkeeping, where CUDA has no error to return. */
void *resize(void *block, size_t size);
#define NEW(type) ((type *)memset(resize(NULL, sizeof(type)), 0, sizeof(type)))

/* device.c */
extern Box box;
extern int device_count;
CUresult check_initialised(void);
CUresult check_device(CUdevice device);
CUresult active_device(CUdevice *device);
CUresult context_device(CUcontext context, CUdevice *device);
CUcontext primary_context(CUdevice device);

/* memory.c */
typedef enum { DEVICE_MEMORY, IMPORTED, RESERVED, PINNED, REGISTERED } RangeKind;
typedef struct {
    CUdeviceptr start;
    size_t size;
    RangeKind kind;
    CUdevice device;
} Range;
Range *range_at(CUdeviceptr address);
void range_add(Range range);
void range_remove(Range *range);
void *map_untouched(size_t size, size_t alignment);
CUresult charge_pinned(int64_t change);
void memory_drop_device(CUdevice device);

/* virtual.c */
bool mapping_at(CUdeviceptr address, Range *range);

/* meeting.c: the meetings that some work must wait for */
typedef struct {
    int length;
    struct {
        const Meeting *meeting;
        unsigned count;
    } items[16];
} Backlog;
void backlog_add(Backlog *backlog, const Meeting *meeting, unsigned count);
void backlog_merge(Backlog *into, const Backlog *from);
bool backlog_is_done(Backlog *backlog);
void backlog_await(const Backlog *backlog);

/* graph.c */
#define FREE_ARGUMENTS 1024 /* bytes, which any kernel node has room for */
typedef struct {
    uint8_t kind;
    bool has_successor;
} Node;
typedef struct {
    const Meeting *meeting;
    unsigned times;
} Visit;
struct CUgraph_st {
    Node *nodes;
    size_t node_count, node_capacity;
    Visit *visits;
    size_t visit_count;
    int64_t cost;
};
int graph_add_node(CUgraph graph, NodeKind kind);
void graph_add_arguments(CUgraph graph, int size);
void graph_add_visit(CUgraph graph, const Meeting *meeting);

/* capture.c */
typedef struct Capture {
    struct Capture *next;
    cuuint64_t id;
    CUstreamCaptureMode mode;
    pthread_t thread;
    CUstream origin;
    CUdevice device;
    bool blocking;
    CUgraph graph;
    bool invalidated;
} Capture;

/* The captured nodes that the next one will depend on. */
typedef struct {
    int length;
    int nodes[16];
} Frontier;

struct CUstream_st {
    CUstream next;
    CUdevice device;
    unsigned flags;
    int priority;
    Backlog backlog;
    Capture *capture;
    Frontier frontier;
};

struct CUevent_st {
    unsigned flags;
    double recorded_ms;
    Backlog backlog;
    cuuint64_t capture_id;
    Frontier frontier;
};

extern Capture *captures;
Capture *capture_by_id(cuuint64_t id);
CUresult capture_invalidate(Capture *capture, CUresult error);
CUresult capture_add_node(CUstream stream, NodeKind kind);
CUresult capture_join(CUstream stream, CUevent event);
/* Fails, and spoils the captures concerned, if capture modes forbid an unsafe call right now. */
CUresult check_unsafe_call(void);

/* stream.c */
extern CUstream streams;
/* Replaces the handles of the default streams by the streams themselves. */
CUresult stream_resolve(CUstream *stream);
CUresult stream_drain(CUstream stream);

/* image.c: the compiled code that a module is loaded from */
typedef struct Signature {
    struct Signature *next;
    const char *kernel;
    int argument_size;
} Signature;
void image_load_decompressors(void);
int image_architecture(const void *image);
/* The kernels that take more than FREE_ARGUMENTS. */
Signature *image_large_signatures(const void *image);

/* module.c */
void modules_drop_device(CUdevice device);

/* lookup.c: appends to the file that is named as $VRAM_EMULATOR_REPORT, with this suffix. */
void report_line(const char *suffix, const char *line);

/* reads.c. `values_copied` takes the GIL, so the driver's lock must not be held. */
void values_copied(CUdeviceptr to, CUdeviceptr from, size_t size);
void values_forget(void);
