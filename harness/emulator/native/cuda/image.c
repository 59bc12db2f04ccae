/* Reads the compiled code that modules come from. NVIDIA does not document the fat binary. */
#include <dlfcn.h>
#include <elf.h>

#include "driver.h"

enum { WRAPPER_MAGIC = 0x466243b1, PTX_ENTRY = 1, CUBIN_ENTRY = 2 };
enum { LZ4_FLAG = 0x2000, ZSTD_FLAG = 0x8000 };
#define FATBIN_MAGIC 0xba55ed50u

typedef struct {
    uint32_t magic, version;
    const void *fatbin;
} Wrapper;

typedef struct {
    uint32_t magic;
    uint16_t version, header_size;
    uint64_t size;
} Fatbin;

typedef struct {
    uint16_t kind, version;
    uint32_t header_size;
    uint64_t size;
    uint32_t compressed_size, unused;
    uint16_t minor, major;
    uint32_t architecture, name_offset, name_size;
    uint64_t flags, reserved, uncompressed_size;
} Entry;

/* The code that the driver would pick: the newest cubin that fits the chip, else the newest PTX. */
static const Entry *best_entry(const void *image) {
    if (((const Wrapper *)image)->magic == WRAPPER_MAGIC) image = ((const Wrapper *)image)->fatbin;
    const Fatbin *fatbin = image;
    if (fatbin->magic != FATBIN_MAGIC) return NULL;
    const char *at = (const char *)image + fatbin->header_size, *end = at + fatbin->size;
    const Entry *best = NULL;
    for (const Entry *entry; at < end; at += entry->header_size + entry->size) {
        entry = (const Entry *)at;
        bool runs = entry->kind == PTX_ENTRY ||
                    (entry->kind == CUBIN_ENTRY && entry->architecture / 10 == box.chip_major);
        if (!runs || entry->architecture > box.chip_major * 10 + box.chip_minor) continue;
        if (!best || entry->kind > best->kind ||
            (entry->kind == best->kind && entry->architecture > best->architecture))
            best = entry;
    }
    return best;
}

int image_architecture(const void *image) {
    const Entry *entry = image ? best_entry(image) : NULL;
    return (int)(entry ? entry->architecture : box.chip_major * 10 + box.chip_minor);
}

static int (*_Atomic lz4)(const char *from, char *to, int size, int room);
static size_t (*_Atomic zstd)(void *to, size_t room, const void *from, size_t size);

static void *borrow(const char *soname, const char *function) {
    void *library = dlopen(soname, RTLD_LAZY);
    return library ? dlsym(library, function) : NULL;
}

/* The package managers of all common distributions need these two, so they are there. */
void image_load_decompressors(void) {
    lz4 = borrow("liblz4.so.1", "LZ4_decompress_safe");
    zstd = borrow("libzstd.so.1", "ZSTD_decompress");
}

static bool decompress(const Entry *entry, char *to) {
    const char *from = (const char *)entry + entry->header_size;
    size_t size = entry->uncompressed_size;
    if (entry->flags & ZSTD_FLAG)
        return zstd && zstd(to, size, from, entry->compressed_size) == size;
    return lz4 && lz4(from, to, entry->compressed_size, size) == (int)size;
}

/* A kernel's .nv.info section is a list of attributes, some with data after them. */
static int argument_size(const char *at, const char *end) {
    enum { WITH_DATA = 4, PARAMETER_SIZE = 0x19 };
    struct {
        uint8_t format, name;
        uint16_t value;
    } attribute;
    while (at + sizeof attribute <= end) {
        memcpy(&attribute, at, sizeof attribute);
        if (attribute.name == PARAMETER_SIZE) return attribute.value;
        at += sizeof attribute + (attribute.format == WITH_DATA ? attribute.value : 0);
    }
    return 0;
}

static Signature *read_cubin(const char *cubin) {
    static const char prefix[] = ".nv.info.";
    if (strncmp(cubin, ELFMAG, SELFMAG)) return NULL; /* PTX, which we do not compile */
    const Elf64_Ehdr *header = (const void *)cubin;
    const Elf64_Shdr *sections = (const void *)(cubin + header->e_shoff);
    if (header->e_shstrndx >= header->e_shnum) return NULL;
    Signature *list = NULL;
    for (int i = 0; i < header->e_shnum; i++) {
        const char *name = cubin + sections[header->e_shstrndx].sh_offset + sections[i].sh_name;
        if (strncmp(name, prefix, strlen(prefix))) continue;
        const char *info = cubin + sections[i].sh_offset;
        int size = argument_size(info, info + sections[i].sh_size);
        if (size <= FREE_ARGUMENTS) continue;
        Signature *signature = NEW(Signature);
        *signature = (Signature){list, strdup(name + strlen(prefix)), size};
        list = signature;
    }
    return list;
}

Signature *image_large_signatures(const void *image) {
    const Entry *entry = best_entry(image);
    if (!entry) return read_cubin(image);
    if (entry->kind != CUBIN_ENTRY) return NULL;
    if (!(entry->flags & (LZ4_FLAG | ZSTD_FLAG)))
        return read_cubin((const char *)entry + entry->header_size);
    char *cubin = resize(NULL, entry->uncompressed_size);
    Signature *list = NULL;
    if (decompress(entry, cubin)) list = read_cubin(cubin);
    else emu_report_unknown(entry->flags & ZSTD_FLAG ? "ZSTD_decompress" : "LZ4_decompress_safe");
    free(cubin);
    return list;
}
