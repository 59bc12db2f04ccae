/* NVML, answered from the ledger. It stands alone, so that a supervisor can load it without CUDA.
   Wheels do not carry nvml.h, so the types are spelled out. */
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "../box/box.h"

typedef enum {
    SUCCESS = 0,
    UNINITIALIZED = 1,
    INVALID_ARGUMENT = 2,
    NOT_SUPPORTED = 3,
    NO_PERMISSION = 4,
    NOT_FOUND = 6,
    INSUFFICIENT_SIZE = 7,
    DRIVER_NOT_LOADED = 9,
    GPU_IS_LOST = 15,
    VERSION_MISMATCH = 25,
} Result;

typedef struct {
    uint64_t total, free, used;
} Memory;

typedef struct {
    unsigned version;
    uint64_t total, reserved, free, used;
} MemoryV2;

typedef struct {
    unsigned pid;
    uint64_t used;
    unsigned gpu_instance, compute_instance;
} Process;

typedef struct {
    char short_bus_id[16];
    unsigned domain, bus, device, device_id, subsystem_id;
    char bus_id[32];
} Pci;

/* A handle points to its GPU's number. Under MIG the box's GPUs are instances, two to a card, and a
   card's handle points to the number of its first. */
typedef const int *Device;

/* Seen from a container, a host's process ids are unrelated. These lie above any real one. */
#define HOST_PID_OFFSET (1 << 22)

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static Box box;
static int gpus[MAX_GPUS], instances[MAX_GPUS];
static bool attached;
static int users;

#define NEED_INIT                                                                                  \
    if (!users) return UNINITIALIZED
#define NEED(device)                                                                               \
    NEED_INIT;                                                                                     \
    if (!is_in(gpus, device) && !is_in(instances, device)) return INVALID_ARGUMENT;                \
    if (box_is_lost(&box, *device)) return GPU_IS_LOST
/* Only root may ask a partitioned card about its memory and processes. */
#define NEED_READABLE(device)                                                                      \
    NEED(device);                                                                                  \
    if (is_partitioned(device)) return NO_PERMISSION

static bool is_in(const int *handles, Device device) {
    return device >= handles && device < handles + box.gpus;
}

static bool is_partitioned(Device device) { return box.nvml_mig && is_in(gpus, device); }
static int per_card(void) { return box.nvml_mig ? 2 : 1; }
static int cards(void) { return (box.gpus + per_card() - 1) / per_card(); }

/* Binds this copy of the library to a box. Workloads leave it to nvmlInit and the environment. */
bool emu_nvml_attach(const char *folder) {
    pthread_mutex_lock(&mutex);
    if (!attached) attached = box_read(&box, folder) && ledger_open(&box);
    for (int gpu = 0; gpu < box.gpus; gpu++) gpus[gpu] = instances[gpu] = gpu;
    pthread_mutex_unlock(&mutex);
    return attached;
}

Result nvmlInitWithFlags(UNUSED unsigned flags) {
    if (!emu_nvml_attach(NULL)) return DRIVER_NOT_LOADED;
    __atomic_add_fetch(&users, 1, __ATOMIC_SEQ_CST);
    return SUCCESS;
}

Result nvmlInit_v2(void) { return nvmlInitWithFlags(0); }
Result nvmlInit(void) { return nvmlInitWithFlags(0); }

Result nvmlShutdown(void) {
    NEED_INIT;
    __atomic_sub_fetch(&users, 1, __ATOMIC_SEQ_CST);
    return SUCCESS;
}

const char *nvmlErrorString(Result result) {
    switch (result) {
    case SUCCESS: return "Success";
    case UNINITIALIZED: return "Uninitialized";
    case INVALID_ARGUMENT: return "Invalid Argument";
    case NOT_SUPPORTED: return "Not Supported";
    case NO_PERMISSION: return "Insufficient Permissions";
    case NOT_FOUND: return "Not Found";
    case INSUFFICIENT_SIZE: return "Insufficient Size";
    case DRIVER_NOT_LOADED: return "Driver Not Loaded";
    case GPU_IS_LOST: return "GPU is lost";
    case VERSION_MISMATCH: return "Argument Version Mismatch";
    default: return "Unknown Error";
    }
}

static Result copy_text(char *out, unsigned length, const char *text) {
    if (strlen(text) >= length) return INSUFFICIENT_SIZE;
    strcpy(out, text);
    return SUCCESS;
}

Result nvmlSystemGetDriverVersion(char *out, unsigned length) {
    NEED_INIT;
    return copy_text(out, length, box.driver_version);
}

Result nvmlSystemGetCudaDriverVersion_v2(int *version) {
    if (!emu_nvml_attach(NULL)) return DRIVER_NOT_LOADED;
    *version = (int)box.driver_cuda;
    return SUCCESS;
}

Result nvmlSystemGetCudaDriverVersion(int *version) {
    return nvmlSystemGetCudaDriverVersion_v2(version);
}

Result nvmlDeviceGetCount_v2(unsigned *count) {
    NEED_INIT;
    *count = cards();
    return SUCCESS;
}

/* From NVML's index to the card's number, and back. */
static int renumber(int index) { return box.nvml_reverse_order ? cards() - 1 - index : index; }

/* A GPU that cannot be opened is counted all the same. */
static Result open_gpu(const int *handles, int gpu, Device *device) {
    if (box_is_forbidden(&box, gpu)) return NO_PERMISSION;
    if (box_is_lost(&box, gpu)) return GPU_IS_LOST;
    *device = &handles[gpu];
    return SUCCESS;
}

Result nvmlDeviceGetHandleByIndex_v2(unsigned index, Device *device) {
    NEED_INIT;
    if (index >= (unsigned)cards()) return INVALID_ARGUMENT;
    return open_gpu(gpus, renumber(index) * per_card(), device);
}

Result nvmlDeviceGetHandleByUUID(const char *uuid, Device *device) {
    NEED_INIT;
    for (int gpu = 0; gpu < box.gpus; gpu++)
        if (!strcmp(uuid, box.uuids[gpu]))
            return open_gpu(box.nvml_mig ? instances : gpus, gpu, device);
    return NOT_FOUND;
}

Result nvmlDeviceGetHandleByPciBusId_v2(const char *id, Device *device) {
    NEED_INIT;
    unsigned bus;
    if (sscanf(id, "%*x:%x:", &bus) != 1) return INVALID_ARGUMENT;
    for (int gpu = 0; gpu < box.gpus; gpu++)
        if (box_pci_bus(gpu) == (int)bus) return open_gpu(gpus, gpu, device);
    return NOT_FOUND;
}

#define NUMBER(name, value)                                                                        \
    Result name(Device device, unsigned *out) {                                                    \
        NEED(device);                                                                              \
        *out = value;                                                                              \
        return SUCCESS;                                                                            \
    }
NUMBER(nvmlDeviceGetIndex, renumber(*device / per_card()))
NUMBER(nvmlDeviceGetMinorNumber, *device)
NUMBER(nvmlDeviceGetComputeMode, 0)
NUMBER(nvmlDeviceIsMigDeviceHandle, is_in(instances, device))
NUMBER(nvmlDeviceGetMaxMigDeviceCount, box.nvml_mig ? 7 : 0)

Result nvmlDeviceGetName(Device device, char *out, unsigned length) {
    NEED(device);
    return copy_text(out, length, box.device_name);
}

Result nvmlDeviceGetUUID(Device device, char *out, unsigned length) {
    NEED(device);
    char card[sizeof *box.uuids];
    snprintf(card, sizeof card, "GPU-00000000-0000-0000-0000-%012d", *device);
    return copy_text(out, length, is_partitioned(device) ? card : box.uuids[*device]);
}

Result nvmlDeviceGetCudaComputeCapability(Device device, int *major, int *minor) {
    NEED(device);
    *major = (int)box.chip_major;
    *minor = (int)box.chip_minor;
    return SUCCESS;
}

Result nvmlDeviceGetMaxClockInfo(Device device, int clock, unsigned *mhz) {
    enum { MEMORY_CLOCK = 2 };
    NEED(device);
    *mhz = clock == MEMORY_CLOCK ? box.chip_memory_clock_mhz : box.chip_clock_mhz;
    return SUCCESS;
}

Result nvmlDeviceGetPciInfo_v3(Device device, Pci *pci) {
    NEED(device);
    unsigned char bus = box_pci_bus(*device);
    *pci = (Pci){.bus = bus};
    snprintf(pci->short_bus_id, sizeof pci->short_bus_id, "0000:%02X:00.0", bus);
    snprintf(pci->bus_id, sizeof pci->bus_id, "00000000:%02X:00.0", bus);
    return SUCCESS;
}

Result nvmlDeviceGetMigMode(Device device, unsigned *current, unsigned *pending) {
    NEED(device);
    /* Only the data-centre chips, whose capability ends in 0, can be partitioned. */
    if (!box.nvml_mig && (box.chip_major < 8 || box.chip_minor)) return NOT_SUPPORTED;
    *current = *pending = box.nvml_mig;
    return SUCCESS;
}

/* Instances need not take the lowest slots: here the second slot is empty. */
Result nvmlDeviceGetMigDeviceHandleByIndex(Device device, unsigned slot, Device *instance) {
    NEED(device);
    if (!is_partitioned(device)) return NOT_SUPPORTED;
    int gpu = *device + (slot == 2);
    if ((slot != 0 && slot != 2) || gpu >= box.gpus) return NOT_FOUND;
    *instance = &instances[gpu];
    return SUCCESS;
}

Result nvmlDeviceGetP2PStatus(Device device, Device peer, int capability, int *status) {
    enum { NVLINK = 2, STATUS_OK = 0, STATUS_NOT_SUPPORTED = 5 };
    NEED(device);
    NEED(peer);
    bool works = capability == NVLINK ? box.links_nvlinks : box.links_peer_access;
    *status = works ? STATUS_OK : STATUS_NOT_SUPPORTED;
    return SUCCESS;
}

Result nvmlDeviceGetNvLinkState(Device device, unsigned link, unsigned *active) {
    NEED(device);
    *active = link < box.links_nvlinks;
    return *active ? SUCCESS : NOT_SUPPORTED;
}

Result nvmlDeviceGetNvLinkRemoteDeviceType(Device device, unsigned link, unsigned *type) {
    enum { SWITCH = 2 };
    NEED(device);
    *type = SWITCH;
    return link < box.links_nvlinks ? SUCCESS : NOT_SUPPORTED;
}

/* Callers ask in order to learn that there is no multi-node fabric, and do not expect an error. */
Result nvmlDeviceGetGpuFabricInfoV(Device device, unsigned *info) {
    NEED(device);
    size_t size = *info & 0xffffff; /* the first field is a version, which holds the size */
    if (size < sizeof *info) return VERSION_MISMATCH;
    memset(info + 1, 0, size - sizeof *info);
    return SUCCESS;
}

Result nvmlDeviceGetNumaNodeId(Device device, unsigned *node) {
    NEED(device);
    *node = 1 + *device;
    return box.nvml_page_cache ? SUCCESS : NOT_SUPPORTED;
}

/* The kernel's cache counts as used, and gives way to allocations. */
static uint64_t used_on(int gpu) {
    int64_t used = ledger_used(gpu) + box.nvml_page_cache;
    int64_t room = box.memory_total - box.memory_reserved;
    return used < room ? used : room;
}

/* Version 1 counts the driver's reserve as used; version 2 gives it apart. */
Result nvmlDeviceGetMemoryInfo(Device device, Memory *memory) {
    NEED_READABLE(device);
    if (box.nvml_unified_memory) return NOT_SUPPORTED;
    uint64_t used = box.memory_reserved + used_on(*device);
    *memory = (Memory){box.memory_total, box.memory_total - used, used};
    return SUCCESS;
}

Result nvmlDeviceGetMemoryInfo_v2(Device device, MemoryV2 *memory) {
    NEED_READABLE(device);
    if (box.nvml_unified_memory) return NOT_SUPPORTED;
    if (memory->version != (sizeof *memory | 2 << 24)) return VERSION_MISMATCH;
    memory->total = box.memory_total;
    memory->reserved = box.memory_reserved;
    memory->used = used_on(*device);
    memory->free = memory->total - memory->reserved - memory->used;
    return SUCCESS;
}

static Process describe(const Account *account) {
    return (Process){
        .pid = account->pid + (box.nvml_host_pids ? HOST_PID_OFFSET : 0),
        .used = box.nvml_hide_process_memory ? UINT64_MAX
                                             : (uint64_t)(account->total - box.nvml_unbooked),
        .gpu_instance = UINT32_MAX,
        .compute_instance = UINT32_MAX,
    };
}

Result nvmlDeviceGetComputeRunningProcesses_v3(Device device, unsigned *count, Process *processes) {
    NEED_READABLE(device);
    unsigned room = processes ? *count : 0;
    *count = 0;
    if (box.nvml_hide_processes) return SUCCESS;
    for (const Account *account = NULL; (account = ledger_next(*device, account)); ++*count)
        if (*count < room) processes[*count] = describe(account);
    return *count > room ? INSUFFICIENT_SIZE : SUCCESS;
}

Result nvmlDeviceGetComputeRunningProcesses_v2(Device device, unsigned *count, Process *processes) {
    return nvmlDeviceGetComputeRunningProcesses_v3(device, count, processes);
}

/* PyTorch lists the processes with this oldest form when it words an out-of-memory error. */
Result nvmlDeviceGetComputeRunningProcesses(Device device, unsigned *count, void *out) {
    Process processes[256];
    struct {
        unsigned pid;
        uint64_t used;
    } *old = out;
    if (!out) *count = 0;
    if (*count > COUNT(processes)) *count = COUNT(processes);
    Result result = nvmlDeviceGetComputeRunningProcesses_v3(device, count, processes);
    for (unsigned i = 0; !result && i < *count; i++) {
        old[i].pid = processes[i].pid;
        old[i].used = processes[i].used;
    }
    return result;
}

Result nvmlDeviceGetGraphicsRunningProcesses_v3(Device device, unsigned *count,
                                                UNUSED Process *processes) {
    NEED(device);
    *count = 0;
    return SUCCESS;
}
