/* The emulated NCCL. The real header needs parts of the toolkit that wheels lack. */
#pragma once

#include "../cuda/services.h"

#define MAX_RANKS MAX_GPUS

typedef enum {
    SUCCESS,
    CUDA_ERROR,
    SYSTEM_ERROR,
    INTERNAL_ERROR,
    INVALID_ARGUMENT,
    INVALID_USAGE
} Result;

typedef struct {
    uint64_t words[16];
} UniqueId;

/* A file that the ranks of one communicator map. Counters are indexed by rank. */
typedef struct {
    Bell bell;
    atomic_uint joined[MAX_RANKS], splits[MAX_RANKS], collectives[MAX_RANKS];
    atomic_uint sent[MAX_RANKS][MAX_RANKS], received[MAX_RANKS][MAX_RANKS];
    int gpus[MAX_RANKS];
    /* A rank can be one split ahead of another, so successive splits use alternate rows. */
    struct {
        int color, key;
    } wishes[2][MAX_RANKS];
} Room;

/* Never freed: streams, events and graphs may point to its meetings after it is destroyed. */
typedef struct {
    UniqueId id;
    Room *room;
    int rank, size;
    CUdevice device;
    int64_t charged;
    atomic_bool aborted;
    Meeting joining, splitting, collective, send[MAX_RANKS], receive[MAX_RANKS];
    bool ring_connected, send_connected[MAX_RANKS], receive_connected[MAX_RANKS];
} Communicator;

/* Keeps the reason for ncclGetLastError. */
Result fail(Result result, const char *reason);
Result from_cuda(CUresult result);
Result charge(Communicator *communicator, int64_t bytes);
/* For what a process pays once on each GPU, and keeps when its communicators go. */
Result charge_once(atomic_bool paid[MAX_GPUS], CUdevice device, int64_t bytes);
