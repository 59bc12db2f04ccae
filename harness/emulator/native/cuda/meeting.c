/* Waiting for other ranks. As on hardware a collective returns at once, and it is whoever
   synchronises with its stream that waits, so ranks need not run in lockstep. */
#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "driver.h"

static bool is_over(const Meeting *meeting, unsigned count) {
    for (int i = 0; i < meeting->awaited_count; i++)
        if ((int)(meeting->awaited[i] - count) < 0) return *meeting->aborted;
    return true;
}

unsigned emu_arrive(const Meeting *meeting, unsigned times) {
    unsigned count = *meeting->own += times;
    /* The order matters: a sleeper whose flag we clear must see the ring, even if it has not yet
       gone to sleep, or nobody would wake it again. */
    bool has_sleepers = atomic_exchange(&meeting->bell->sleepers, 0);
    meeting->bell->rings++;
    if (has_sleepers) syscall(SYS_futex, &meeting->bell->rings, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
    return count;
}

void emu_await(const Meeting *meeting, unsigned count) {
    while (!is_over(meeting, count)) {
        unsigned rings = meeting->bell->rings;
        meeting->bell->sleepers = 1;
        if (!is_over(meeting, count))
            syscall(SYS_futex, &meeting->bell->rings, FUTEX_WAIT, rings, NULL, NULL, 0);
    }
}

bool backlog_is_done(Backlog *backlog) {
    for (int i = backlog->length; i--;)
        if (is_over(backlog->items[i].meeting, backlog->items[i].count))
            backlog->items[i] = backlog->items[--backlog->length];
    return !backlog->length;
}

void backlog_add(Backlog *backlog, const Meeting *meeting, unsigned count) {
    int i = 0;
    backlog_is_done(backlog);
    while (i < backlog->length && backlog->items[i].meeting != meeting) i++;
    if (i == (int)COUNT(backlog->items)) return; /* there is enough to wait for already */
    if (i == backlog->length) backlog->length++;
    else if ((int)(backlog->items[i].count - count) > 0) return;
    backlog->items[i].meeting = meeting;
    backlog->items[i].count = count;
}

void backlog_merge(Backlog *into, const Backlog *from) {
    for (int i = 0; i < from->length; i++)
        backlog_add(into, from->items[i].meeting, from->items[i].count);
}

void backlog_await(const Backlog *backlog) {
    for (int i = 0; i < backlog->length; i++)
        emu_await(backlog->items[i].meeting, backlog->items[i].count);
}

CUresult emu_enqueue_meeting(CUstream stream, const Meeting *meeting, bool *captured) {
    LOCKED;
    TRY(stream_resolve(&stream));
    TRY(emu_enqueue(stream, KERNEL_NODE, captured));
    if (*captured) graph_add_visit(stream->capture->graph, meeting);
    else backlog_add(&stream->backlog, meeting, emu_arrive(meeting, 1));
    return CUDA_SUCCESS;
}
