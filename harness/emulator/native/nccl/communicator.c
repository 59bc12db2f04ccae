/* Communicators: their ranks find each other through a file in the box's folder. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <unistd.h>

#include "nccl.h"

static const char *_Atomic last_error = "";

/* Inside a group, communicators wait for their peers only when the group ends. */
static _Thread_local int group_depth;
static _Thread_local Communicator *unfinished[4 * MAX_RANKS];
static _Thread_local size_t unfinished_count;

Result fail(Result result, const char *reason) {
    last_error = reason;
    return result;
}

Result from_cuda(CUresult result) {
    const char *reason = "Cuda failure";
    if (result == CUDA_ERROR_OUT_OF_MEMORY) reason = "Cuda failure 2 'out of memory'";
    else cuGetErrorString(result, &reason);
    return result ? fail(CUDA_ERROR, reason) : SUCCESS;
}

Result charge(Communicator *communicator, int64_t bytes) {
    Result result = from_cuda(emu_charge(communicator->device, COMMUNICATORS, bytes));
    if (!result) communicator->charged += bytes;
    return result;
}

Result charge_once(atomic_bool paid[MAX_GPUS], CUdevice device, int64_t bytes) {
    if (atomic_exchange(&paid[device], true)) return SUCCESS;
    CUresult result = emu_charge(device, COMMUNICATORS, bytes);
    paid[device] = !result;
    return from_cuda(result);
}

const char *ncclGetLastError(UNUSED Communicator *communicator) { return last_error; }

const char *ncclGetErrorString(Result result) {
    switch (result) {
    case SUCCESS: return "no error";
    case CUDA_ERROR: return "unhandled cuda error (run with NCCL_DEBUG=INFO for details)";
    case SYSTEM_ERROR: return "unhandled system error (run with NCCL_DEBUG=INFO for details)";
    case INVALID_ARGUMENT: return "invalid argument (run with NCCL_DEBUG=WARN for details)";
    case INVALID_USAGE: return "invalid usage (run with NCCL_DEBUG=WARN for details)";
    default: return "unknown result code";
    }
}

Result ncclGetVersion(int *version) {
    *version = NCCL_VERSION;
    return SUCCESS;
}

Result ncclGetUniqueId(UniqueId *id) {
    *id = (UniqueId){{0}};
    return getrandom(id->words, sizeof *id->words, 0) > 0 ? SUCCESS : SYSTEM_ERROR;
}

typedef char Path[sizeof(Box) + 32];

static const char *room_path(Path path, UniqueId id) {
    snprintf(path, sizeof(Path), "%s/nccl-%016" PRIx64, emu_box()->folder, id.words[0]);
    return path;
}

static Room *open_room(UniqueId id) {
    Path path;
    int file = open(room_path(path, id), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (file < 0) return NULL;
    void *room = MAP_FAILED;
    if (!ftruncate(file, sizeof(Room)))
        room = mmap(NULL, sizeof(Room), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    return room == MAP_FAILED ? NULL : room;
}

static void plan_meetings(Communicator *c) {
    Room *room = c->room;
#define MEETING(own, awaited, count) ((Meeting){&room->bell, own, awaited, count, &c->aborted})
    c->joining = MEETING(&room->joined[c->rank], room->joined, c->size);
    c->splitting = MEETING(&room->splits[c->rank], room->splits, c->size);
    c->collective = MEETING(&room->collectives[c->rank], room->collectives, c->size);
    for (int peer = 0; peer < c->size; peer++) {
        /* A send may finish before its receive begins, since NCCL buffers small messages. */
        c->send[peer] = MEETING(&room->sent[c->rank][peer], NULL, 0);
        c->receive[peer] = MEETING(&room->received[c->rank][peer], &room->sent[peer][c->rank], 1);
    }
#undef MEETING
}

static bool is_switched_off(const char *variable) {
    const char *value = getenv(variable);
    return value && !strcmp(value, "0");
}

/* Nearly all of it is small tables, three for each channel (initChannel, in NCCL's channel.cc).
   cuMemCreate gives each a whole page, and a lone rank gets the most channels that there can be. */
static int64_t communicator_cost(int size) {
    const Box *box = emu_box();
    if (is_switched_off("NCCL_CUMEM_ENABLE")) return box->memory_page; /* cudaMalloc packs them */
    if (size == 1) return box->nccl_communicator;
    int64_t cost = box->nccl_multi_rank_communicator ?: box->nccl_communicator;
    /* NVLS adds a table to each channel, and a page of credits (ncclNvlsSetup). */
    if (size > 2 && box->links_multicast_page && !is_switched_off("NCCL_NVLS_ENABLE"))
        cost += (box->nccl_channels + 1) * box->memory_page;
    return cost;
}

static Result finish_joining(Communicator *communicator) {
    static atomic_bool loaded[MAX_GPUS];
    Path path;
    emu_await(&communicator->joining, 1);
    unlink(room_path(path, communicator->id));
    for (int rank = 0; rank < communicator->size; rank++)
        for (int other = 0; other < rank; other++)
            if (communicator->room->gpus[rank] == communicator->room->gpus[other])
                return fail(INVALID_USAGE, "Duplicate GPU detected : two ranks are on one device");
    return charge_once(loaded, communicator->device, emu_box()->nccl_library)
               ?: charge(communicator, communicator_cost(communicator->size));
}

static Result join(Communicator **out, int size, UniqueId id, int rank, CUdevice device) {
    if (size < 1 || size > MAX_RANKS || rank < 0 || rank >= size)
        return fail(INVALID_ARGUMENT, "Invalid rank requested");
    Room *room = open_room(id);
    Communicator *communicator = room ? malloc(sizeof *communicator) : NULL;
    if (!communicator) return fail(SYSTEM_ERROR, "Cannot write to the emulated box's folder");
    *communicator =
        (Communicator){.id = id, .room = room, .rank = rank, .size = size, .device = device};
    plan_meetings(communicator);
    room->gpus[rank] = emu_gpu(device);
    emu_arrive(&communicator->joining, 1);
    *out = communicator;
    if (!group_depth || unfinished_count == COUNT(unfinished)) return finish_joining(communicator);
    unfinished[unfinished_count++] = communicator;
    return SUCCESS;
}

Result ncclGroupStart(void) {
    group_depth++;
    return SUCCESS;
}

Result ncclGroupEnd(void) {
    if (!group_depth) return fail(INVALID_USAGE, "ncclGroupEnd: not in a group call.");
    if (--group_depth) return SUCCESS;
    Result result = SUCCESS;
    for (size_t i = 0; i < unfinished_count; i++) result = finish_joining(unfinished[i]) ?: result;
    unfinished_count = 0;
    return result;
}

Result ncclCommInitRank(Communicator **out, int size, UniqueId id, int rank) {
    CUdevice device = 0;
    return from_cuda(emu_use_context() ?: cuCtxGetDevice(&device))
               ?: join(out, size, id, rank, device);
}

Result ncclCommInitRankConfig(Communicator **out, int size, UniqueId id, int rank,
                              UNUSED void *config) {
    return ncclCommInitRank(out, size, id, rank);
}

Result ncclCommInitRankScalable(Communicator **out, int size, int rank, UNUSED int id_count,
                                UniqueId *ids, UNUSED void *config) {
    return ncclCommInitRank(out, size, ids[0], rank);
}

Result ncclCommInitAll(Communicator **out, int size, const int *devices) {
    UniqueId id;
    CUcontext context;
    Result result = ncclGetUniqueId(&id) ?: from_cuda(cuInit(0));
    ncclGroupStart();
    for (int rank = 0; !result && rank < size; rank++) {
        CUdevice device = devices ? devices[rank] : rank;
        result = from_cuda(cuDevicePrimaryCtxRetain(&context, device))
                     ?: join(&out[rank], size, id, rank, device);
    }
    if (result) unfinished_count = 0;
    return ncclGroupEnd() ?: result;
}

Result ncclCommSplit(Communicator *parent, int color, int key, Communicator **out,
                     UNUSED void *config) {
    unsigned turn = *parent->splitting.own;
    __auto_type wishes = parent->room->wishes[turn % 2];
    wishes[parent->rank].color = color;
    wishes[parent->rank].key = key;
    emu_await(&parent->splitting, emu_arrive(&parent->splitting, 1));
    *out = NULL;
    if (color < 0) return SUCCESS;

    int size = 0, rank = 0;
    for (int other = 0; other < parent->size; other++) {
        if (wishes[other].color != color) continue;
        size++;
        rank += wishes[other].key < key || (wishes[other].key == key && other < parent->rank);
    }
    UniqueId id = {{parent->id.words[0] * 0x9e3779b97f4a7c15u + ((uint64_t)turn << 32) + color}};
    return join(out, size, id, rank, parent->device);
}

Result ncclCommDestroy(Communicator *communicator) {
    if (!communicator) return SUCCESS;
    communicator->aborted = true;
    emu_arrive(&communicator->joining, 0); /* wakes this process's own waiters */
    return charge(communicator, -communicator->charged);
}

Result ncclCommAbort(Communicator *communicator) { return ncclCommDestroy(communicator); }

#define GETTER(name, value)                                                                        \
    Result name(const Communicator *communicator, int *out) {                                      \
        if (!communicator) return INVALID_ARGUMENT;                                                \
        *out = value;                                                                              \
        return SUCCESS;                                                                            \
    }
GETTER(ncclCommCount, communicator->size)
GETTER(ncclCommUserRank, communicator->rank)
GETTER(ncclCommCuDevice, communicator->device)
GETTER(ncclCommGetAsyncError, SUCCESS)

Result ncclMemAlloc(void **start, size_t size) {
    return from_cuda(emu_use_context() ?: emu_allocate((CUdeviceptr *)start, size));
}

Result ncclMemFree(void *start) { return from_cuda(cuMemFreeAsync((uintptr_t)start, NULL)); }
