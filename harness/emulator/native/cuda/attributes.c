/* What a device says about itself. None of this needs, or makes, a context. */
#include <stdio.h>

#include "driver.h"

#define IS(name, value)                                                                            \
    case CU_DEVICE_ATTRIBUTE_##name: return value

/* The literals are the same on every GPU since Turing. Features that are not listed are absent. */
static int64_t attribute_of(CUdevice_attribute attribute, CUdevice device) {
    int64_t reserved_shared_memory = box.chip_major >= 8 ? 1024 : 0;
    switch (attribute) {
        IS(COMPUTE_CAPABILITY_MAJOR, box.chip_major);
        IS(COMPUTE_CAPABILITY_MINOR, box.chip_minor);
        IS(MULTIPROCESSOR_COUNT, box.chip_multiprocessors);
        IS(MAX_THREADS_PER_MULTIPROCESSOR, box.chip_threads_per_multiprocessor);
        IS(MAX_BLOCKS_PER_MULTIPROCESSOR, box.chip_blocks_per_multiprocessor);
        IS(MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, box.chip_shared_memory_per_multiprocessor);
        IS(MAX_SHARED_MEMORY_PER_BLOCK_OPTIN,
           box.chip_shared_memory_per_multiprocessor - reserved_shared_memory);
        IS(RESERVED_SHARED_MEMORY_PER_BLOCK, reserved_shared_memory);
        IS(L2_CACHE_SIZE, box.chip_l2_cache);
        IS(CLOCK_RATE, box.chip_clock_mhz * 1000);
        IS(MEMORY_CLOCK_RATE, box.chip_memory_clock_mhz * 1000);
        IS(GLOBAL_MEMORY_BUS_WIDTH, box.chip_memory_bus_bits);
        IS(PCI_BUS_ID, box_pci_bus(emu_gpu(device)));
        IS(MULTICAST_SUPPORTED, box.links_multicast_page > 0);
        IS(CLUSTER_LAUNCH, box.chip_major >= 9);
        IS(TENSOR_MAP_ACCESS_SUPPORTED, box.chip_major >= 9);
        IS(MAX_THREADS_PER_BLOCK, 1024);
        IS(MAX_BLOCK_DIM_X, 1024);
        IS(MAX_BLOCK_DIM_Y, 1024);
        IS(MAX_BLOCK_DIM_Z, 64);
        IS(MAX_GRID_DIM_X, INT32_MAX);
        IS(MAX_GRID_DIM_Y, 65535);
        IS(MAX_GRID_DIM_Z, 65535);
        IS(MAX_SHARED_MEMORY_PER_BLOCK, 48 << 10);
        IS(TOTAL_CONSTANT_MEMORY, 64 << 10);
        IS(MAX_REGISTERS_PER_BLOCK, 65536);
        IS(MAX_REGISTERS_PER_MULTIPROCESSOR, 65536);
        IS(WARP_SIZE, 32);
        IS(MAX_PITCH, INT32_MAX);
        IS(TEXTURE_ALIGNMENT, 512);
        IS(TEXTURE_PITCH_ALIGNMENT, 32);
        IS(ASYNC_ENGINE_COUNT, 2);
        IS(GPU_OVERLAP, true);
        IS(CAN_MAP_HOST_MEMORY, true);
        IS(CONCURRENT_KERNELS, true);
        IS(UNIFIED_ADDRESSING, true);
        IS(STREAM_PRIORITIES_SUPPORTED, true);
        IS(GLOBAL_L1_CACHE_SUPPORTED, true);
        IS(LOCAL_L1_CACHE_SUPPORTED, true);
        IS(MANAGED_MEMORY, true);
        IS(CONCURRENT_MANAGED_ACCESS, true);
        IS(COMPUTE_PREEMPTION_SUPPORTED, true);
        IS(CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM, true);
        IS(COOPERATIVE_LAUNCH, true);
        IS(HOST_REGISTER_SUPPORTED, true);
        IS(IPC_EVENT_SUPPORTED, true);
        IS(MEMORY_POOLS_SUPPORTED, true);
        IS(VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, true);
        IS(HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED, true);
    default: return 0;
    }
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    TRY(check_device(device));
    *value = (int)attribute_of(attribute, device);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int length, CUdevice device) {
    TRY(check_device(device));
    snprintf(name, length, "%s", box.device_name);
    return CUDA_SUCCESS;
}

#undef cuDeviceGetUuid
CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device) {
    TRY(check_device(device));
    const char *digits = box.uuids[emu_gpu(device)] + strlen("GPU");
    for (size_t i = 0; i < sizeof uuid->bytes; i++, digits += 2) {
        digits += *digits == '-';
        sscanf(digits, "%2hhx", (unsigned char *)&uuid->bytes[i]);
    }
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device) { return cuDeviceGetUuid_v2(uuid, device); }

CUresult cuDeviceGetPCIBusId(char *id, int length, CUdevice device) {
    TRY(check_device(device));
    snprintf(id, length, "0000:%02X:00.0", box_pci_bus(emu_gpu(device)));
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device) {
    TRY(check_device(device));
    *bytes = box.memory_total - box.memory_reserved;
    return CUDA_SUCCESS;
}

CUresult cuDeviceCanAccessPeer(int *can, CUdevice device, CUdevice peer) {
    TRY(check_device(device));
    TRY(check_device(peer));
    *can = box.links_peer_access && device != peer;
    return CUDA_SUCCESS;
}

CUresult cuCtxEnablePeerAccess(CUcontext peer_context, UNUSED unsigned flags) {
    static bool enabled[MAX_GPUS][MAX_GPUS];
    LOCKED;
    CUdevice device, peer;
    int can;
    TRY(active_device(&device));
    TRY(context_device(peer_context, &peer));
    TRY(cuDeviceCanAccessPeer(&can, device, peer));
    if (!can) return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
    if (enabled[device][peer]) return CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED;
    enabled[device][peer] = true;
    return CUDA_SUCCESS;
}

/* Older than the wheel only on request, so that any profile can be tried with any PyTorch. */
CUresult cuDriverGetVersion(int *version) {
    Box settings; /* this call works before cuInit */
    bool as_set = box_read(&settings, NULL) &&
                  (settings.nvml_old_driver || settings.driver_cuda > CUDA_VERSION);
    *version = as_set ? (int)settings.driver_cuda : CUDA_VERSION;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetStreamPriorityRange(int *least, int *greatest) {
    if (least) *least = 0;
    if (greatest) *greatest = -5;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetLimit(size_t *value, CUlimit limit) {
    switch (limit) {
    case CU_LIMIT_STACK_SIZE: *value = 1024; return CUDA_SUCCESS;
    case CU_LIMIT_PRINTF_FIFO_SIZE: *value = 1 << 20; return CUDA_SUCCESS;
    case CU_LIMIT_MALLOC_HEAP_SIZE: *value = 8 << 20; return CUDA_SUCCESS;
    default: return CUDA_ERROR_UNSUPPORTED_LIMIT;
    }
}
