/* Two things on the host that only a preloaded library can catch by every route. */
#include <dlfcn.h>
#include <errno.h> /* program_invocation_short_name */
#include <sys/mman.h>
#include <unistd.h>

#include "driver.h"

/* Any nvcc, wherever it is installed, becomes the stand-in before it has run a line. */
__attribute__((constructor)) static void replace_nvcc(UNUSED int count, char **arguments) {
    const char *stand_in = getenv("VRAM_EMULATOR_NVCC");
    if (stand_in && *stand_in == '/' && !strcmp(program_invocation_short_name, "nvcc"))
        execv(stand_in, arguments);
}

/* Linux refuses an allocation larger than the machine, though it may never be touched. A GPU server
   would have granted it, so PyTorch gets address space, up to what a large server has. */
#define SMALLEST_REFUSED ((size_t)256 << 20)
#define LARGEST_HOST ((size_t)2 << 40)

static struct {
    void *_Atomic start;
    size_t size;
} oversized[256];
static atomic_int oversized_count;

static bool is_refused(size_t size) {
    void *mapped = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return mapped == MAP_FAILED || munmap(mapped, size);
}

static void *map_oversized(size_t size) {
    void *start = map_untouched(size, 0);
    for (size_t i = 0; start && i < COUNT(oversized); i++) {
        void *none = NULL;
        if (!atomic_compare_exchange_strong(&oversized[i].start, &none, start)) continue;
        oversized[i].size = size;
        oversized_count++;
        emu_report_stand_in("host-tensors");
        return start;
    }
    if (start) munmap(start, size);
    return NULL;
}

/* Python loads PyTorch's libraries privately, where RTLD_NEXT does not look. */
static void *in_pytorch(void *_Atomic *known, const char *name) {
    if (!*known) *known = dlsym(dlopen("libc10.so", RTLD_LAZY | RTLD_NOLOAD) ?: RTLD_NEXT, name);
    return *known;
}

#define ALLOC_CPU "_ZN3c109alloc_cpuEm"
#define FREE_CPU "_ZN3c108free_cpuEPv"
void *alloc_cpu(size_t size) __asm__(ALLOC_CPU);
void free_cpu(void *start) __asm__(FREE_CPU);

void *alloc_cpu(size_t size) {
    static void *_Atomic original;
    bool rescued = size >= SMALLEST_REFUSED && size <= LARGEST_HOST && is_refused(size);
    void *start = rescued ? map_oversized(size) : NULL;
    return start ?: ((void *(*)(size_t))in_pytorch(&original, ALLOC_CPU))(size);
}

void free_cpu(void *start) {
    static void *_Atomic original;
    for (size_t i = 0; start && oversized_count && i < COUNT(oversized); i++) {
        if (oversized[i].start != start) continue;
        size_t size = oversized[i].size;
        oversized[i].start = NULL;
        oversized_count--;
        munmap(start, size);
        return;
    }
    ((void (*)(void *))in_pytorch(&original, FREE_CPU))(start);
}
