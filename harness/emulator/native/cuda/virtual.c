/* Virtual memory management: expandable segments, and KV caches that grow in place. */
#include <search.h>
#include <sys/mman.h>
#include <unistd.h>

#include "driver.h"

/* Charged from its creation until it is both released and unmapped. */
typedef struct {
    CUmemAllocationProp properties;
    size_t size;
    int references;
    bool is_view; /* of memory that is paid for elsewhere */
} Block;

typedef struct {
    CUdeviceptr start;
    size_t size;
    Block *block;
} Mapping;

/* A tree: a card filled with expandable segments has tens of thousands. */
static void *mappings;

static int compare(const void *left, const void *right) {
    const Mapping *a = left, *b = right;
    return a->start + a->size <= b->start ? -1 : b->start + b->size <= a->start;
}

static Mapping *overlapping(CUdeviceptr start, size_t size) {
    Mapping **found = tfind(&(Mapping){start, size, NULL}, &mappings, compare);
    return found ? *found : NULL;
}

static bool is_on_device(const Block *block) {
    return block->properties.location.type == CU_MEM_LOCATION_TYPE_DEVICE;
}

bool mapping_at(CUdeviceptr address, Range *range) {
    Mapping *mapping = overlapping(address, 1);
    if (!mapping) return false;
    *range = (Range){mapping->start, mapping->size, PINNED, 0};
    if (is_on_device(mapping->block)) {
        range->kind = DEVICE_MEMORY;
        range->device = mapping->block->properties.location.id;
    }
    return true;
}

static CUresult check_size(size_t size) {
    TRY(check_initialised());
    return size && size % box.memory_page == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

static CUresult charge(const Block *block, int64_t change) {
    if (block->is_view) return CUDA_SUCCESS;
    if (is_on_device(block)) return emu_charge(block->properties.location.id, ALLOCATIONS, change);
    return charge_pinned(change);
}

static CUresult hand_out(CUmemGenericAllocationHandle *handle, Block block) {
    TRY(charge(&block, block.size));
    *handle = (uintptr_t)memcpy(NEW(Block), &block, sizeof block);
    return CUDA_SUCCESS;
}

CUresult cuMemGetAllocationGranularity(size_t *size, UNUSED const CUmemAllocationProp *properties,
                                       UNUSED CUmemAllocationGranularity_flags option) {
    TRY(check_initialised());
    *size = box.memory_page;
    return CUDA_SUCCESS;
}

CUresult cuMemAddressReserve(CUdeviceptr *start, size_t size, size_t alignment,
                             UNUSED CUdeviceptr hint, UNUSED unsigned long long flags) {
    LOCKED;
    TRY(check_size(size));
    *start = (uintptr_t)map_untouched(size, round_up(alignment ? alignment : 1, box.memory_page));
    if (!*start) return CUDA_ERROR_OUT_OF_MEMORY;
    range_add((Range){*start, size, RESERVED, 0});
    return CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr start, size_t size) {
    LOCKED;
    Range *range = range_at(start);
    if (!range || range->kind != RESERVED || range->start != start || range->size != size)
        return CUDA_ERROR_INVALID_VALUE;
    if (overlapping(start, size)) return CUDA_ERROR_INVALID_VALUE;
    munmap(pointer(start), size);
    range_remove(range);
    return CUDA_SUCCESS;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size,
                     const CUmemAllocationProp *properties, UNUSED unsigned long long flags) {
    LOCKED;
    TRY(check_size(size));
    if (size > INT64_MAX / 2) return CUDA_ERROR_OUT_OF_MEMORY;
    /* Fabric handles need an IMEX daemon; callers try them and fall back to descriptors. */
    if (properties->requestedHandleTypes & CU_MEM_HANDLE_TYPE_FABRIC)
        return CUDA_ERROR_NOT_PERMITTED;
    return hand_out(handle, (Block){*properties, size, 1, false});
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
    LOCKED;
    Block *block = pointer(handle);
    if (!block) return CUDA_ERROR_INVALID_VALUE;
    if (--block->references) return CUDA_SUCCESS;
    CUresult result = charge(block, -(int64_t)block->size);
    free(block);
    return result;
}

CUresult cuMemMap(CUdeviceptr start, size_t size, size_t offset,
                  CUmemGenericAllocationHandle handle, UNUSED unsigned long long flags) {
    LOCKED;
    TRY(check_size(size));
    Block *block = pointer(handle);
    Range *range = range_at(start);
    if (!block || offset + size > block->size || overlapping(start, size))
        return CUDA_ERROR_INVALID_VALUE;
    if (!range || range->kind != RESERVED || start + size > range->start + range->size)
        return CUDA_ERROR_INVALID_VALUE;
    Mapping *mapping = NEW(Mapping);
    *mapping = (Mapping){start, size, block};
    block->references++;
    return tsearch(mapping, &mappings, compare) ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemUnmap(CUdeviceptr start, size_t size) {
    LOCKED;
    TRY(check_size(size));
    for (Mapping *mapping; (mapping = overlapping(start, size));) {
        tdelete(mapping, &mappings, compare);
        madvise(pointer(mapping->start), mapping->size, MADV_DONTNEED);
        cuMemRelease((uintptr_t)mapping->block);
        free(mapping);
    }
    return CUDA_SUCCESS;
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle *handle, void *address) {
    LOCKED;
    Mapping *mapping = overlapping((uintptr_t)address, 1);
    if (!mapping) return CUDA_ERROR_INVALID_VALUE;
    mapping->block->references++;
    *handle = (uintptr_t)mapping->block;
    return CUDA_SUCCESS;
}

CUresult cuMemGetAllocationPropertiesFromHandle(CUmemAllocationProp *properties,
                                                CUmemGenericAllocationHandle handle) {
    *properties = ((Block *)pointer(handle))->properties;
    return CUDA_SUCCESS;
}

/* Callers round their buffers up to the recommended size, which is why it matters. */
CUresult cuMulticastGetGranularity(size_t *size, UNUSED const CUmulticastObjectProp *properties,
                                   CUmulticastGranularity_flags option) {
    TRY(check_initialised());
    if (!box.links_multicast_page) return CUDA_ERROR_NOT_SUPPORTED;
    *size = option == CU_MULTICAST_GRANULARITY_MINIMUM ? box.memory_page : box.links_multicast_page;
    return CUDA_SUCCESS;
}

CUresult cuMulticastCreate(CUmemGenericAllocationHandle *handle,
                           const CUmulticastObjectProp *properties) {
    Block block = {.size = properties->size, .references = 1, .is_view = true};
    TRY(active_device(&block.properties.location.id));
    if (!box.links_multicast_page) return CUDA_ERROR_NOT_SUPPORTED;
    block.properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    return hand_out(handle, block);
}

/* The descriptor is a real one, since callers pass it over a socket. It holds the Block. */
CUresult cuMemExportToShareableHandle(void *shareable, CUmemGenericAllocationHandle handle,
                                      CUmemAllocationHandleType type,
                                      UNUSED unsigned long long flags) {
    if (type != CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR) return CUDA_ERROR_NOT_SUPPORTED;
    int file = memfd_create("emulated-gpu-memory", MFD_CLOEXEC);
    if (write(file, pointer(handle), sizeof(Block)) != sizeof(Block))
        return CUDA_ERROR_OPERATING_SYSTEM;
    *(int *)shareable = file;
    return CUDA_SUCCESS;
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle *handle, void *shareable,
                                        CUmemAllocationHandleType type) {
    Block block;
    if (type != CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR) return CUDA_ERROR_NOT_SUPPORTED;
    if (pread((int)(intptr_t)shareable, &block, sizeof block, 0) != sizeof block)
        return CUDA_ERROR_INVALID_VALUE;
    return hand_out(handle, (Block){block.properties, block.size, 1, true});
}
