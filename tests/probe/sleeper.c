/* An allocator for a PyTorch pool whose memory can be unmapped and mapped again, as in sleep mode. */
#include <stddef.h>

typedef unsigned long long Address, Handle;
typedef struct { int type, handle_types, place, device; void *unused[2]; } Properties;
typedef struct { int place, device, flags; } Access;

int cuMemAddressReserve(Address *, size_t, size_t, Address, unsigned long long);
int cuMemCreate(Handle *, size_t, const Properties *, unsigned long long);
int cuMemMap(Address, size_t, size_t, Handle, unsigned long long);
int cuMemSetAccess(Address, size_t, const Access *, size_t);
int cuMemUnmap(Address, size_t), cuMemRelease(Handle);

static struct Segment { Address start; size_t size; int mapped; } segments[64];
static int count;

static int map(struct Segment *segment) {
    Handle handle;
    int error = cuMemCreate(&handle, segment->size, &(Properties){1, 0, 1, 0}, 0);
    if (error) return error;
    cuMemMap(segment->start, segment->size, 0, handle, 0);
    cuMemSetAccess(segment->start, segment->size, &(Access){1, 0, 3}, 1);
    segment->mapped = 1;
    return cuMemRelease(handle);
}

static void unmap(struct Segment *segment) {
    if (segment->mapped) cuMemUnmap(segment->start, segment->size);
    segment->mapped = 0;
}

void *take(size_t size, int device, void *stream) {
    struct Segment *segment = &segments[count++];
    segment->size = size;
    cuMemAddressReserve(&segment->start, size, 0, 0, 0);
    return map(segment) ? NULL : (void *)segment->start;
}

void give(void *start, size_t size, int device, void *stream) {
    for (int n = 0; n < count; n++)
        if (segments[n].start == (Address)start) unmap(&segments[n]), segments[n].size = 0;
}

void fall_asleep(void) {
    for (int n = 0; n < count; n++) unmap(&segments[n]);
}

int wake_up(void) {
    int error = 0;
    for (int n = 0; n < count && !error; n++)
        if (segments[n].size && !segments[n].mapped) error = map(&segments[n]);
    return error;
}
