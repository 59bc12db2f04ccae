/* Reads the compiled code that modules come from. NVIDIA does not document the fat binary. */
#include "driver.h"

enum { WRAPPER_MAGIC = 0x466243b1, PTX_ENTRY = 1, CUBIN_ENTRY = 2 };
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
