/* Modules and kernels. Kernels do nothing, but their code is loaded, lazily, and takes memory. */
#include <stdio.h>

#include "driver.h"

typedef struct Kernel {
    struct Kernel *next_in_bucket;
    const void *handle;
    CUmodule module;
    const char *name;
    uint16_t loaded_on; /* a bit per device */
} Kernel;

struct CUmod_st {
    const void *image; /* NULL unless the runtime registered it: a caller may free its own */
    bool is_read, is_empty_kernel;
    Signature *signatures;
    int64_t charged[MAX_GPUS];
};

/* Importing PyTorch registers tens of thousands of kernels. */
static Kernel *buckets[1 << 14];
static bool warm[MAX_GPUS];

static Kernel **bucket_of(const void *handle) {
    return &buckets[((uintptr_t)handle * 0x9e3779b97f4a7c15u >> 32) % COUNT(buckets)];
}

static Kernel *find(const void *handle) {
    Kernel *kernel = *bucket_of(handle);
    while (kernel && kernel->handle != handle) kernel = kernel->next_in_bucket;
    return kernel;
}

static Kernel *add(CUmodule module, const void *stub, const char *name) {
    LOCKED;
    Kernel *kernel = NEW(Kernel);
    const void *handle = stub ? stub : kernel;
    *kernel = (Kernel){*bucket_of(handle), handle, module, name, 0};
    return *bucket_of(handle) = kernel;
}

CUmodule emu_register_module(const void *image) {
    CUmodule module = NEW(struct CUmod_st);
    module->image = image;
    return module;
}

void emu_register_kernel(CUmodule module, const void *stub, const char *name) {
    add(module, stub, name);
}

void modules_drop_device(CUdevice device) {
    warm[device] = false;
    for (size_t i = 0; i < COUNT(buckets); i++)
        for (Kernel *kernel = buckets[i]; kernel; kernel = kernel->next_in_bucket) {
            kernel->loaded_on &= ~(1u << device);
            kernel->module->charged[device] = 0;
        }
}

static CUmodule copy_module(const void *image) {
    CUmodule module = NEW(struct CUmod_st);
    module->signatures = image ? image_large_signatures(image) : NULL;
    module->is_read = true;
    return module;
}

/* Only graphs need to know, so only modules that are captured get decompressed. */
static int argument_size(const Kernel *kernel) {
    CUmodule module = kernel->module;
    if (!module->is_read) module->signatures = image_large_signatures(module->image);
    module->is_read = true;
    for (const Signature *signature = module->signatures; signature; signature = signature->next)
        if (!strcmp(signature->kernel, kernel->name)) return signature->argument_size;
    return 0;
}

static CUresult load(const void *handle, Kernel **loaded) {
    LOCKED;
    CUdevice device;
    TRY(active_device(&device));
    Kernel *kernel = *loaded = find(handle);
    if (!kernel) return CUDA_ERROR_INVALID_HANDLE;
    if (kernel->loaded_on >> device & 1) return CUDA_SUCCESS;
    TRY(emu_charge(device, MODULES,
                   box.modules_kernel + (warm[device] ? 0 : box.modules_first_kernel)));
    warm[device] = true;
    kernel->module->charged[device] += box.modules_kernel;
    kernel->loaded_on |= 1u << device;
    return CUDA_SUCCESS;
}

/* The same in every process, since a library moves only by whole pages. */
static uint64_t identity(const Kernel *kernel) {
    uint64_t hash = 0xcbf29ce484222325u; /* FNV-1a */
    for (const char *letter = kernel->name; *letter; letter++)
        hash = (hash ^ (unsigned char)*letter) * 0x100000001b3u;
    return hash << 12 | ((uintptr_t)kernel->handle & 0xfff);
}

size_t emu_loaded_kernels(CUdevice device, uint64_t *identities, size_t room) {
    LOCKED;
    size_t count = 0;
    for (size_t i = 0; i < COUNT(buckets); i++)
        for (Kernel *kernel = buckets[i]; kernel; kernel = kernel->next_in_bucket)
            if (kernel->module->image && kernel->loaded_on >> device & 1 && count++ < room)
                identities[count - 1] = identity(kernel);
    return count;
}

CUresult emu_load_kernel(uint64_t wanted) {
    LOCKED;
    for (size_t i = 0; i < COUNT(buckets); i++)
        for (Kernel *kernel = buckets[i]; kernel; kernel = kernel->next_in_bucket)
            if (!(((uintptr_t)kernel->handle ^ wanted) & 0xfff) && kernel->module->image &&
                identity(kernel) == wanted)
                return load(kernel->handle, &kernel);
    return CUDA_ERROR_NOT_FOUND;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    CUdevice device;
    TRY(active_device(&device));
    *module = copy_module(image);
    return CUDA_SUCCESS;
}

CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, UNUSED unsigned count,
                            UNUSED CUjit_option *options, UNUSED void **values) {
    return cuModuleLoadData(module, image);
}

/* programs/nvcc.py writes such files. */
static bool holds_empty_kernel(const char *path) {
    char line[16] = "";
    FILE *file = fopen(path, "re");
    bool found = file && fgets(line, sizeof line, file) && !strcmp(line, "empty kernel\n");
    if (file) fclose(file);
    if (found) emu_report_stand_in("deep-gemm-kernels");
    return found;
}

CUresult cuModuleLoad(CUmodule *module, const char *path) {
    holds_empty_kernel(path);
    return cuModuleLoadData(module, NULL);
}

CUresult cuModuleLoadFatBinary(CUmodule *module, const void *image) {
    return cuModuleLoadData(module, image);
}

CUresult cuModuleUnload(CUmodule module) {
    LOCKED;
    if (!module) return CUDA_ERROR_INVALID_HANDLE;
    for (CUdevice device = 0; device < device_count; device++) {
        TRY(emu_charge(device, MODULES, -module->charged[device]));
        module->charged[device] = 0;
    }
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    Kernel *kernel;
    if (!module) return CUDA_ERROR_INVALID_HANDLE;
    *function = (CUfunction)add(module, NULL, strdup(name));
    return load(*function, &kernel);
}

/* A library is a module that belongs to no context, and its kernels serve as functions. */
CUresult cuLibraryLoadData(CUlibrary *library, const void *image, UNUSED CUjit_option *jit_options,
                           UNUSED void **jit_values, UNUSED unsigned jit_count,
                           UNUSED CUlibraryOption *options, UNUSED void **values,
                           UNUSED unsigned count) {
    TRY(check_initialised());
    *library = (CUlibrary)copy_module(image);
    return CUDA_SUCCESS;
}

CUresult cuLibraryLoadFromFile(CUlibrary *library, const char *path, CUjit_option *jit_options,
                               void **jit_values, unsigned jit_count, CUlibraryOption *options,
                               void **values, unsigned count) {
    TRY(cuLibraryLoadData(library, NULL, jit_options, jit_values, jit_count, options, values,
                          count));
    ((CUmodule)*library)->is_empty_kernel = holds_empty_kernel(path);
    return CUDA_SUCCESS;
}

CUresult cuLibraryUnload(CUlibrary library) { return cuModuleUnload((CUmodule)library); }

CUresult cuLibraryGetModule(CUmodule *module, CUlibrary library) {
    *module = (CUmodule)library;
    return CUDA_SUCCESS;
}

CUresult cuLibraryGetKernel(CUkernel *kernel, CUlibrary library, const char *name) {
    if (!library) return CUDA_ERROR_INVALID_HANDLE;
    *kernel = (CUkernel)add((CUmodule)library, NULL, strdup(name));
    return CUDA_SUCCESS;
}

/* A real file's kernels are not listed, so one of those is taken to have a single kernel too. */
CUresult cuLibraryGetKernelCount(unsigned *count, CUlibrary library) {
    if (!library) return CUDA_ERROR_INVALID_HANDLE;
    if (!((CUmodule)library)->is_empty_kernel) emu_report_unknown("cuLibraryGetKernelCount");
    *count = 1;
    return CUDA_SUCCESS;
}

CUresult cuLibraryEnumerateKernels(CUkernel *kernels, unsigned count, CUlibrary library) {
    return count ? cuLibraryGetKernel(kernels, library, "") : CUDA_SUCCESS;
}

CUresult cuKernelGetFunction(CUfunction *function, CUkernel handle) {
    Kernel *kernel;
    *function = (CUfunction)handle;
    return load(handle, &kernel);
}

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction function) {
    Kernel *kernel;
    TRY(load(function, &kernel));
    switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK: *value = 1024; break;
    case CU_FUNC_ATTRIBUTE_NUM_REGS: *value = 32; break;
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES: *value = 48 << 10; break;
    /* CUB picks its tuning by this, and fails unless it is one that the wheel was built for. */
    case CU_FUNC_ATTRIBUTE_PTX_VERSION:
    case CU_FUNC_ATTRIBUTE_BINARY_VERSION:
        *value = image_architecture(kernel->module->image);
        break;
    default: *value = 0;
    }
    return CUDA_SUCCESS;
}

CUresult cuKernelGetAttribute(int *value, CUfunction_attribute attribute, CUkernel kernel,
                              UNUSED CUdevice device) {
    return cuFuncGetAttribute(value, attribute, (CUfunction)kernel);
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, UNUSED CUfunction function,
                                                     int threads, size_t shared_memory) {
    TRY(check_initialised());
    if (threads <= 0) return CUDA_ERROR_INVALID_VALUE;
    int64_t most = box.chip_threads_per_multiprocessor / threads;
    if (most > box.chip_blocks_per_multiprocessor) most = box.chip_blocks_per_multiprocessor;
    if (most * (int64_t)shared_memory > box.chip_shared_memory_per_multiprocessor)
        most = box.chip_shared_memory_per_multiprocessor / (int64_t)shared_memory;
    *blocks = (int)most;
    return CUDA_SUCCESS;
}

CUresult cuOccupancyMaxActiveClusters(int *clusters, UNUSED CUfunction function,
                                      const CUlaunchConfig *config) {
    unsigned blocks = 1;
    for (unsigned i = 0; i < config->numAttrs; i++)
        if (config->attrs[i].id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) {
            const CUlaunchAttributeValue *value = &config->attrs[i].value;
            blocks = value->clusterDim.x * value->clusterDim.y * value->clusterDim.z;
        }
    if (!blocks) return CUDA_ERROR_INVALID_VALUE;
    *clusters = (int)(box.chip_multiprocessors / blocks);
    return check_initialised();
}

CUresult emu_launch(const void *handle, CUstream stream) {
    LOCKED;
    Kernel *kernel;
    TRY(load(handle, &kernel));
    TRY(stream_resolve(&stream));
    TRY(emu_enqueue(stream, KERNEL_NODE, NULL));
    if (stream->capture) graph_add_arguments(stream->capture->graph, argument_size(kernel));
    return CUDA_SUCCESS;
}

#define SHAPE                                                                                      \
    UNUSED unsigned grid_x, UNUSED unsigned grid_y, UNUSED unsigned grid_z,                        \
        UNUSED unsigned block_x, UNUSED unsigned block_y, UNUSED unsigned block_z,                 \
        UNUSED unsigned shared_memory

CUresult cuLaunchKernel(CUfunction function, SHAPE, CUstream stream, UNUSED void **arguments,
                        UNUSED void **extra) {
    return emu_launch(function, stream);
}

CUresult cuLaunchCooperativeKernel(CUfunction function, SHAPE, CUstream stream,
                                   UNUSED void **arguments) {
    return emu_launch(function, stream);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function,
                          UNUSED void **arguments, UNUSED void **extra) {
    return emu_launch(function, config->hStream);
}
