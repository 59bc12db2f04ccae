/* Calls and errors by name, and the reports that the harness reads. */
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <search.h>
#include <stdio.h>
#include <sys/uio.h>
#include <unistd.h>

#include "driver.h"
#include "errors.h"

static int compare(const void *left, const void *right) { return strcmp(left, right); }

void report_line(const char *suffix, const char *line) {
    char path[PATH_MAX];
    const char *stem = getenv("VRAM_EMULATOR_REPORT");
    if (!stem) return;
    snprintf(path, sizeof path, "%s%s", stem, suffix);
    int file = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
    if (file < 0) return;
    /* In one write, since processes share the file. A full disk is reported elsewhere. */
    struct iovec parts[] = {{(char *)line, strlen(line)}, {"\n", 1}};
    UNUSED ssize_t written = writev(file, parts, COUNT(parts));
    close(file);
}

static void report(const char *name, const char *suffix) {
    static void *reported;
    LOCKED;
    if (tfind(name, &reported, compare)) return;
    tsearch(strdup(name), &reported, compare);
    report_line(suffix, name);
}

void emu_report_unknown(const char *name) { report(name, ""); }
void emu_report_stand_in(const char *name) { report(name, ".stand-ins"); }

/* A caller gets a function's newest form, unless it was built before that form existed. */
static const struct {
    const char *symbol;
    int since;
} recent_forms[] = {
    {"cuCtxGetDevice_v2", 13000},   {"cuCtxSynchronize_v2", 13000},
    {"cuStreamGetCtx_v2", 12050},   {"cuStreamGetCaptureInfo_v3", 12030},
    {"cuGetProcAddress_v2", 12000},
};

static void *find_form(const char *name, const char *suffix, int version) {
    static void *_Atomic self;
    char symbol[256];
    snprintf(symbol, sizeof symbol, "%s%s", name, suffix);
    for (size_t i = 0; i < COUNT(recent_forms); i++)
        if (!strcmp(symbol, recent_forms[i].symbol) && version < recent_forms[i].since) return NULL;
    if (!self) self = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    return dlsym(self, symbol);
}

#undef cuGetProcAddress
CUresult cuGetProcAddress_v2(const char *name, void **function, int version,
                             UNUSED cuuint64_t flags, CUdriverProcAddressQueryResult *status) {
    static const char *const suffixes[] = {"_v4", "_v3", "_v2", ""};
    *function = NULL;
    for (size_t i = 0; !*function && i < COUNT(suffixes); i++)
        *function = find_form(name, suffixes[i], version);
    if (status)
        *status = *function ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    return CUDA_SUCCESS;
}

CUresult cuGetProcAddress(const char *name, void **function, int version, cuuint64_t flags) {
    TRY(cuGetProcAddress_v2(name, function, version, flags, NULL));
    return *function ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

/* A library with NVIDIA's runtime linked in, such as cuFFT, asks for these undocumented tables, and
   cannot work without them. NVRTC asks too, but only for the driver's compilation cache. */
CUresult cuGetExportTable(const void **table, UNUSED const CUuuid *id) {
    Dl_info caller;
    char name[256];
    const char *library =
        dladdr(__builtin_return_address(0), &caller) ? basename(caller.dli_fname) : "";
    snprintf(name, sizeof name, "cuGetExportTable(%s)", library);
    if (!strstr(library, "libnvrtc")) emu_report_unknown(name);
    *table = NULL;
    return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuGetErrorString(CUresult error, const char **text) {
    switch (error) {
    case CUDA_SUCCESS: *text = "no error"; return CUDA_SUCCESS;
#define X(name, runtime_name, wording)                                                             \
    case CUDA_ERROR_##name: *text = wording; return CUDA_SUCCESS;
        ERRORS(X)
#undef X
    default: *text = NULL; return CUDA_ERROR_INVALID_VALUE;
    }
}

CUresult cuGetErrorName(CUresult error, const char **text) {
    switch (error) {
    case CUDA_SUCCESS: *text = "CUDA_SUCCESS"; return CUDA_SUCCESS;
#define X(name, runtime_name, wording)                                                             \
    case CUDA_ERROR_##name: *text = "CUDA_ERROR_" #name; return CUDA_SUCCESS;
        ERRORS(X)
#undef X
    default: *text = NULL; return CUDA_ERROR_INVALID_VALUE;
    }
}
