/* Collectives. No data passes between ranks: each gets its own input, as if all had sent that. */
#include <string.h>

#include "nccl.h"

static size_t size_of(size_t count, int type) {
    /* By ncclDataType_t; the types past these are 8-bit floats. */
    static const size_t widths[] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2};
    return count * ((size_t)type < COUNT(widths) ? widths[type] : 1);
}

/* NCCL allocates a connection's buffers when it is first used. A lone rank runs no kernel. */
static Result connect_once(Communicator *communicator, bool *connected, int64_t channels) {
    static atomic_bool launched[MAX_GPUS];
    if (*connected || communicator->size == 1) return SUCCESS;
    Result result = charge_once(launched, communicator->device, emu_box()->nccl_first_kernel)
                        ?: charge(communicator, channels * emu_box()->nccl_connection);
    *connected = !result;
    return result;
}

/* Fills `to` with `copies` of the `size` bytes at `from`. */
static Result collective(Communicator *communicator, CUstream stream, void *to, const void *from,
                         size_t size, int copies) {
    bool captured = false;
    if (communicator->aborted) return fail(INVALID_ARGUMENT, "The communicator is destroyed");
    Result result =
        connect_once(communicator, &communicator->ring_connected, emu_box()->nccl_channels)
            ?: from_cuda(emu_enqueue_meeting(stream, &communicator->collective, &captured));
    if (result || captured || !to || !from || size * copies > COPY_LIMIT) return result;
    for (int i = 0; i < copies; i++)
        if ((char *)to + i * size != from) memmove((char *)to + i * size, from, size);
    return SUCCESS;
}

Result ncclAllReduce(const void *from, void *to, size_t count, int type, UNUSED int operation,
                     Communicator *communicator, CUstream stream) {
    return collective(communicator, stream, to, from, size_of(count, type), 1);
}

Result ncclReduce(const void *from, void *to, size_t count, int type, UNUSED int operation,
                  int root, Communicator *communicator, CUstream stream) {
    return collective(communicator, stream, to, from, size_of(count, type),
                      root == communicator->rank);
}

Result ncclBroadcast(const void *from, void *to, size_t count, int type, int root,
                     Communicator *communicator, CUstream stream) {
    return collective(communicator, stream, to, from, size_of(count, type),
                      root == communicator->rank);
}

Result ncclBcast(void *buffer, size_t count, int type, int root, Communicator *communicator,
                 CUstream stream) {
    return ncclBroadcast(buffer, buffer, count, type, root, communicator, stream);
}

Result ncclAllGather(const void *from, void *to, size_t count, int type, Communicator *communicator,
                     CUstream stream) {
    return collective(communicator, stream, to, from, size_of(count, type), communicator->size);
}

Result ncclGather(const void *from, void *to, size_t count, int type, int root,
                  Communicator *communicator, CUstream stream) {
    int copies = root == communicator->rank ? communicator->size : 0;
    return collective(communicator, stream, to, from, size_of(count, type), copies);
}

Result ncclScatter(const void *from, void *to, size_t count, int type, int root,
                   Communicator *communicator, CUstream stream) {
    size_t size = size_of(count, type);
    const char *share = root == communicator->rank ? (const char *)from + root * size : NULL;
    return collective(communicator, stream, to, share, size, 1);
}

Result ncclReduceScatter(const void *from, void *to, size_t count, int type, UNUSED int operation,
                         Communicator *communicator, CUstream stream) {
    size_t size = size_of(count, type);
    return collective(communicator, stream, to, (const char *)from + communicator->rank * size,
                      size, 1);
}

static Result connect_peer(Communicator *communicator, bool *connected, int peer) {
    if (peer < 0 || peer >= communicator->size) return fail(INVALID_ARGUMENT, "Invalid peer");
    if (peer == communicator->rank) return SUCCESS;
    return connect_once(communicator, &connected[peer], emu_box()->nccl_peer_channels);
}

Result ncclAlltoAll(const void *from, void *to, size_t count, int type, Communicator *communicator,
                    CUstream stream) {
    for (int peer = 0; peer < communicator->size; peer++) {
        Result result = connect_peer(communicator, communicator->send_connected, peer)
                            ?: connect_peer(communicator, communicator->receive_connected, peer);
        if (result) return result;
    }
    return collective(communicator, stream, to, from, size_of(count, type) * communicator->size, 1);
}

Result ncclSend(UNUSED const void *from, UNUSED size_t count, UNUSED int type, int peer,
                Communicator *communicator, CUstream stream) {
    bool captured;
    return connect_peer(communicator, communicator->send_connected, peer)
               ?: from_cuda(emu_enqueue_meeting(stream, &communicator->send[peer], &captured));
}

Result ncclRecv(UNUSED void *to, UNUSED size_t count, UNUSED int type, int peer,
                Communicator *communicator, CUstream stream) {
    bool captured;
    return connect_peer(communicator, communicator->receive_connected, peer)
               ?: from_cuda(emu_enqueue_meeting(stream, &communicator->receive[peer], &captured));
}
