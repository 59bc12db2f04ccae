/* Start-up, the visible devices, their primary contexts, and what each is charged. */
#include <stdio.h>

#include "driver.h"
#include "errors.h"

struct CUctx_st {
    CUdevice device;
    int gpu;
    int references;
    bool held_by_runtime;
    int64_t held[CATEGORIES], charged[CATEGORIES];
};

Box box;
int device_count;

static pthread_mutex_t mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static struct CUctx_st contexts[MAX_GPUS];
/* The GPUs that CUDA can open. It numbers these alone. */
static int usable[MAX_GPUS], usable_count;
static bool started;
static _Atomic CUresult status = CUDA_ERROR_NOT_INITIALIZED;
static _Thread_local CUcontext current, pushed[32];
static _Thread_local size_t pushed_count;

int driver_lock(void) { return pthread_mutex_lock(&mutex); }
void driver_unlock(UNUSED int *unused) { pthread_mutex_unlock(&mutex); }

void *resize(void *block, size_t size) {
    block = realloc(block, size);
    if (block) return block;
    fputs("emulated CUDA driver: out of host memory\n", stderr);
    abort();
}

/* As on hardware, CUDA is lost for good to the child of a process that had initialised it. */
static void after_fork(void) {
    mutex = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    status = CUDA_ERROR_NOT_INITIALIZED;
    ledger_leave_after_fork();
}

/* An entry of CUDA_VISIBLE_DEVICES: an index, or enough of a UUID to tell it apart. */
static int find_gpu(const char *entry, size_t length) {
    char *end;
    long index = strtol(entry, &end, 10);
    if (end != entry) return index >= 0 && index < usable_count ? usable[index] : -1;
    int found = -1, matches = 0;
    for (int i = 0; i < usable_count; i++)
        if (length > strlen("GPU-") && !strncmp(box.uuids[usable[i]], entry, length)) {
            found = usable[i];
            matches++;
        }
    return matches == 1 ? found : -1;
}

static CUresult show(int gpu) {
    if (box.nvml_mig && device_count) return CUDA_SUCCESS; /* a process gets one MIG instance */
    for (int device = 0; device < device_count; device++)
        if (contexts[device].gpu == gpu) return CUDA_ERROR_INVALID_DEVICE;
    contexts[device_count] = (struct CUctx_st){.device = device_count, .gpu = gpu};
    device_count++;
    return CUDA_SUCCESS;
}

static CUresult start(void) {
    if (!box_read(&box, NULL) || !ledger_open(&box)) return CUDA_ERROR_NO_DEVICE;
    if (box.nvml_old_driver) return INSUFFICIENT_DRIVER;
    pthread_atfork(NULL, NULL, after_fork);
    for (int gpu = 0; gpu < box.gpus; gpu++)
        if (!box_is_forbidden(&box, gpu) && !box_is_lost(&box, gpu)) usable[usable_count++] = gpu;
    const char *list = getenv("CUDA_VISIBLE_DEVICES");
    for (int i = 0; !list && i < usable_count; i++) TRY(show(usable[i]));
    while (list && *list) {
        list += strspn(list, " ");
        size_t length = strcspn(list, ",");
        int gpu = find_gpu(list, length);
        if (gpu < 0) break; /* CUDA ignores everything from the first bad entry on */
        TRY(show(gpu));
        list += length + (list[length] == ',');
    }
    return device_count ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuInit(unsigned flags) {
    if (flags) return CUDA_ERROR_INVALID_VALUE;
    if (!status) return CUDA_SUCCESS;
    image_load_decompressors(); /* before the lock, which a library that is loading may want */
    LOCKED;
    if (!started) status = start();
    started = true;
    return status;
}

CUresult check_initialised(void) { return status ? CUDA_ERROR_NOT_INITIALIZED : CUDA_SUCCESS; }

CUresult check_device(CUdevice device) {
    TRY(check_initialised());
    return device >= 0 && device < device_count ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult active_device(CUdevice *device) {
    TRY(check_initialised());
    if (!current) return CUDA_ERROR_INVALID_CONTEXT;
    *device = current->device;
    return current->references ? CUDA_SUCCESS : CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

CUresult context_device(CUcontext context, CUdevice *device) {
    if (!context) return active_device(device);
    *device = context->device;
    return check_initialised();
}

CUcontext primary_context(CUdevice device) { return &contexts[device]; }
const Box *emu_box(void) { return &box; }
int emu_gpu(CUdevice device) { return contexts[device].gpu; }

CUresult emu_charge(CUdevice device, Category category, int64_t change) {
    LOCKED;
    TRY(check_device(device));
    int64_t *held = &contexts[device].held[category];
    if (change < -*held) change = -*held; /* a reset of the context has returned it already */
    int64_t *charged = &contexts[device].charged[category];
    int64_t pages = round_up(*held + change, box.memory_page) - *charged;
    /* The driver keeps the memory of destroyed graphs for later ones, while the context lives. */
    if (category == GRAPHS && pages < 0 && contexts[device].references) pages = 0;
    int64_t limit = box.memory_total - box.memory_reserved;
    if (pages && !ledger_charge(emu_gpu(device), category, pages, limit))
        return CUDA_ERROR_OUT_OF_MEMORY;
    *held += change;
    *charged += pages;
    return CUDA_SUCCESS;
}

int64_t emu_held(CUdevice device, Category category) {
    LOCKED;
    return check_device(device) ? 0 : contexts[device].held[category];
}

CUresult cuDeviceGetCount(int *count) {
    TRY(check_initialised());
    *count = device_count;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    TRY(check_device(ordinal));
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    LOCKED;
    TRY(check_device(device));
    if (!contexts[device].references) TRY(emu_charge(device, CONTEXT, box.memory_context));
    contexts[device].references++;
    *context = &contexts[device];
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxReset(CUdevice device) {
    LOCKED;
    TRY(check_device(device));
    contexts[device].references = 0;
    contexts[device].held_by_runtime = false;
    memory_drop_device(device);
    modules_drop_device(device);
    for (int category = 0; category < CATEGORIES; category++)
        TRY(emu_charge(device, category, -contexts[device].held[category]));
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
    LOCKED;
    TRY(check_device(device));
    if (!contexts[device].references) return CUDA_ERROR_INVALID_CONTEXT;
    return --contexts[device].references ? CUDA_SUCCESS : cuDevicePrimaryCtxReset(device);
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active) {
    TRY(check_device(device));
    *flags = 0;
    *active = contexts[device].references > 0;
    return CUDA_SUCCESS;
}

CUresult emu_use_device(CUdevice device) {
    TRY(cuInit(0));
    TRY(check_device(device));
    LOCKED;
    if (!contexts[device].held_by_runtime) TRY(cuDevicePrimaryCtxRetain(&current, device));
    contexts[device].held_by_runtime = true;
    current = &contexts[device];
    return CUDA_SUCCESS;
}

CUresult emu_use_context(void) {
    if (!status && current && current->held_by_runtime) return CUDA_SUCCESS;
    return emu_use_device(current ? current->device : 0);
}

CUresult cuCtxGetCurrent(CUcontext *context) {
    TRY(check_initialised());
    *context = current;
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
    TRY(check_initialised());
    if (context && (context < contexts || context >= contexts + device_count))
        return CUDA_ERROR_INVALID_CONTEXT;
    current = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
    if (!context || pushed_count == COUNT(pushed)) return CUDA_ERROR_INVALID_VALUE;
    CUcontext previous = current;
    TRY(cuCtxSetCurrent(context));
    pushed[pushed_count++] = previous;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context) {
    if (!current) return CUDA_ERROR_INVALID_CONTEXT;
    if (context) *context = current;
    current = pushed_count ? pushed[--pushed_count] : NULL;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device) { return active_device(device); }

CUresult cuCtxGetDevice_v2(CUdevice *device, CUcontext context) {
    return context_device(context, device);
}

CUresult cuMemGetInfo(size_t *free_bytes, size_t *total_bytes) {
    CUdevice device;
    TRY(active_device(&device));
    int64_t total = box.memory_total - box.memory_reserved;
    if (total_bytes) *total_bytes = total;
    if (free_bytes) *free_bytes = total - ledger_used(emu_gpu(device));
    return CUDA_SUCCESS;
}
