/* Device and pinned memory. Both are address space that costs the host nothing until touched. */
#include <sys/mman.h>
#include <unistd.h>

#include "driver.h"

/* Sorted by address. */
static Range *ranges;
static size_t range_count;

/* PyTorch breaks ties between cached blocks by address. Placing allocations ourselves, in one
   arena, keeps its figures the same from run to run. */
static CUdeviceptr arena, arena_end;

static size_t ranges_up_to(CUdeviceptr address) {
    size_t low = 0, high = range_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (ranges[middle].start <= address) low = middle + 1;
        else high = middle;
    }
    return low;
}

Range *range_at(CUdeviceptr address) {
    size_t count = ranges_up_to(address);
    Range *range = count ? &ranges[count - 1] : NULL;
    return range && address - range->start < range->size ? range : NULL;
}

void range_add(Range range) {
    size_t index = ranges_up_to(range.start);
    ranges = resize(ranges, (range_count + 1) * sizeof *ranges);
    memmove(ranges + index + 1, ranges + index, (range_count++ - index) * sizeof *ranges);
    ranges[index] = range;
}

void range_remove(Range *range) {
    memmove(range, range + 1, (ranges + --range_count - range) * sizeof *ranges);
}

void *map_untouched(size_t size, size_t alignment) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    char *mapped = mmap(NULL, size + alignment, PROT_READ | PROT_WRITE, flags, -1, 0);
    if (mapped == MAP_FAILED) return NULL;
    size_t skipped = alignment ? -(uintptr_t)mapped % alignment : 0;
    if (skipped) munmap(mapped, skipped);
    if (alignment) munmap(mapped + skipped + size, alignment - skipped);
    /* Else one small copy would cost a huge page, and a crash would dump the whole card. */
    madvise(mapped + skipped, size, MADV_NOHUGEPAGE);
    madvise(mapped + skipped, size, MADV_DONTDUMP);
    return mapped + skipped;
}

/* The highest gap that fits, since a real driver's addresses descend too. */
static CUresult place(CUdeviceptr *address, size_t size, RangeKind kind, CUdevice device) {
    if (!arena) {
        size_t room = round_up(box.memory_total * box.gpus * 4 + (64LL << 30), box.memory_page);
        arena = (uintptr_t)map_untouched(room, box.memory_page);
        if (!arena) return CUDA_ERROR_OPERATING_SYSTEM;
        arena_end = arena + room;
    }
    size_t span = round_up(size, box.memory_page);
    CUdeviceptr top = arena_end;
    for (size_t i = ranges_up_to(top - 1); i-- && ranges[i].start >= arena;) {
        if (top - ranges[i].start - ranges[i].size >= span) break;
        top = ranges[i].start;
    }
    if (top - arena < span) return CUDA_ERROR_OUT_OF_MEMORY;
    *address = top - span;
    range_add((Range){*address, size, kind, device});
    return CUDA_SUCCESS;
}

/* Small allocations share pages; the others take whole ones. */
static int64_t cost_of(int64_t size) {
    return round_up(size, size > box.memory_page / 2 ? box.memory_page : 512);
}

static void release(Range *range) {
    if (range->kind == DEVICE_MEMORY) emu_charge(range->device, ALLOCATIONS, -cost_of(range->size));
    madvise(pointer(range->start), range->size, MADV_DONTNEED);
    range_remove(range);
}

static CUresult find_start(Range **range, CUdeviceptr address, RangeKind kind) {
    TRY(check_initialised());
    *range = range_at(address);
    bool found = *range && (*range)->start == address && (*range)->kind == kind;
    return found ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

void memory_drop_device(CUdevice device) {
    for (size_t i = range_count; i--;)
        if (ranges[i].kind == DEVICE_MEMORY && ranges[i].device == device) release(&ranges[i]);
}

CUresult emu_allocate(CUdeviceptr *address, size_t size) {
    LOCKED;
    CUdevice device;
    TRY(active_device(&device));
    if (!size) return CUDA_ERROR_INVALID_VALUE;
    if (size > (size_t)box.memory_total) return CUDA_ERROR_OUT_OF_MEMORY;
    TRY(emu_charge(device, ALLOCATIONS, cost_of(size)));
    CUresult result = place(address, size, DEVICE_MEMORY, device);
    if (result) emu_charge(device, ALLOCATIONS, -cost_of(size));
    return result;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t size) {
    TRY(check_unsafe_call());
    return emu_allocate(address, size);
}

CUresult cuMemFree(CUdeviceptr address) {
    LOCKED;
    Range *range;
    TRY(check_unsafe_call());
    if (!address) return CUDA_SUCCESS;
    TRY(find_start(&range, address, DEVICE_MEMORY));
    release(range);
    return CUDA_SUCCESS;
}

/* The driver's own pools are not modelled. These two keep a program going, and say so. */
CUresult cuMemAllocAsync(CUdeviceptr *address, size_t size, UNUSED CUstream stream) {
    emu_report_unknown("cuMemAllocAsync");
    return emu_allocate(address, size);
}

CUresult cuMemFreeAsync(CUdeviceptr address, UNUSED CUstream stream) {
    LOCKED;
    Range *range;
    TRY(find_start(&range, address, DEVICE_MEMORY));
    release(range);
    return CUDA_SUCCESS;
}

CUresult charge_pinned(int64_t change) {
    int64_t limit = box.memory_pinned_limit ? box.memory_pinned_limit : INT64_MAX;
    return ledger_charge(HOST, ALLOCATIONS, change, limit) ? CUDA_SUCCESS
                                                           : CUDA_ERROR_OUT_OF_MEMORY;
}

static CUresult pin(void *start, size_t size, RangeKind kind) {
    CUdevice device;
    TRY(active_device(&device));
    TRY(check_unsafe_call());
    TRY(charge_pinned(size));
    range_add((Range){(uintptr_t)start, size, kind, device});
    return CUDA_SUCCESS;
}

static CUresult unpin(void *start, RangeKind kind) {
    LOCKED;
    Range *range;
    TRY(check_unsafe_call());
    TRY(find_start(&range, (uintptr_t)start, kind));
    TRY(charge_pinned(-(int64_t)range->size));
    if (kind == PINNED) munmap(start, range->size);
    range_remove(range);
    return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void **start, size_t size, UNUSED unsigned flags) {
    LOCKED;
    *start = NULL;
    if (!size) return CUDA_SUCCESS;
    void *mapped = map_untouched(size, 0);
    if (!mapped) return CUDA_ERROR_OUT_OF_MEMORY;
    CUresult result = pin(mapped, size, PINNED);
    if (result) munmap(mapped, size);
    else *start = mapped;
    return result;
}

CUresult cuMemAllocHost(void **start, size_t size) { return cuMemHostAlloc(start, size, 0); }
CUresult cuMemFreeHost(void *start) { return start ? unpin(start, PINNED) : CUDA_SUCCESS; }

CUresult cuMemHostRegister(void *start, size_t size, UNUSED unsigned flags) {
    LOCKED;
    if (!start || !size) return CUDA_ERROR_INVALID_VALUE;
    if (range_at((uintptr_t)start)) return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
    return pin(start, size, REGISTERED);
}

CUresult cuMemHostUnregister(void *start) {
    CUresult result = unpin(start, REGISTERED);
    return result == CUDA_ERROR_INVALID_VALUE ? CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED : result;
}

/* An importer gets address space of its own: the exporter has paid, and no data is shared. */
CUresult cuIpcGetMemHandle(CUipcMemHandle *handle, CUdeviceptr address) {
    LOCKED;
    Range *range = range_at(address);
    if (!range || range->kind != DEVICE_MEMORY) return CUDA_ERROR_INVALID_VALUE;
    int64_t exported[] = {getpid(), emu_gpu(range->device), range->size, range->start};
    memset(handle, 0, sizeof *handle);
    memcpy(handle, exported, sizeof exported);
    return CUDA_SUCCESS;
}

CUresult cuIpcOpenMemHandle(CUdeviceptr *address, CUipcMemHandle handle, UNUSED unsigned flags) {
    LOCKED;
    CUdevice device;
    struct {
        int64_t pid, gpu, size;
    } exported;
    TRY(active_device(&device));
    memcpy(&exported, &handle, sizeof exported);
    if (exported.size <= 0 || exported.size > box.memory_total) return CUDA_ERROR_INVALID_VALUE;
    if (exported.pid == getpid()) return CUDA_ERROR_INVALID_CONTEXT;
    if (exported.gpu != emu_gpu(device) && !box.links_peer_access)
        return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
    return place(address, exported.size, IMPORTED, device);
}

CUresult cuIpcCloseMemHandle(CUdeviceptr address) {
    LOCKED;
    Range *range;
    TRY(find_start(&range, address, IMPORTED));
    release(range);
    return CUDA_SUCCESS;
}
