/* Notes where a Python program reads a value that no kernel computed, so that a failure can be
   traced back to it. harness/emulator/reads.py parses the notes. */
#include <stdio.h>
#include <unistd.h>

#include "driver.h"

/* Python's C API, which is absent in other programs. None of these runs any bytecode. */
#define WEAK __attribute__((weak))
WEAK void *PyGILState_GetThisThreadState(void), *PyEval_GetFrame(void);
WEAK void *PyFrame_GetBack(void *), *PyFrame_GetCode(void *);
WEAK void *PyObject_GetAttrString(void *, const char *);
WEAK const char *PyUnicode_AsUTF8(void *);
WEAK int PyGILState_Ensure(void), PyFrame_GetLineNumber(void *);
WEAK void PyGILState_Release(int), Py_IncRef(void *), Py_DecRef(void *), PyErr_Clear(void);

/* What the host has written since the last kernel, which might have changed any of it. */
static struct {
    CUdeviceptr start;
    size_t size;
} known[32];
static size_t known_count;

void values_forget(void) { known_count = 0; }

static bool is_known(CUdeviceptr start, size_t size) {
    for (size_t i = 0; i < known_count && i < COUNT(known); i++)
        if (start >= known[i].start && start + size <= known[i].start + known[i].size) return true;
    return false;
}

static bool is_on_device(CUdeviceptr address) {
    Range *range = range_at(address);
    return range && range->kind != PINNED && range->kind != REGISTERED;
}

/* Whether this copy hands the host a value that was never computed. `from` is 0 for a fill. */
static bool follow(CUdeviceptr to, CUdeviceptr from, size_t size) {
    LOCKED;
    bool sound = size <= COPY_LIMIT && (!is_on_device(from) || is_known(from, size));
    if (!is_on_device(to)) return !sound && is_on_device(from);
    if (sound) known[known_count++ % COUNT(known)] = (typeof(*known)){to, size};
    else if (is_known(to, size)) values_forget();
    return false;
}

/* The largest of the first few values, taken as integers of this width. */
static int64_t largest(const char *values, size_t size, size_t width) {
    int64_t most = 0;
    for (size_t at = 0; size <= COPY_LIMIT && at + width <= size && at < 512; at += width) {
        int64_t wide;
        int32_t narrow;
        memcpy(width == sizeof wide ? (void *)&wide : &narrow, values + at, width);
        int64_t value = width == sizeof wide ? wide : narrow;
        if (value > most) most = value;
    }
    return most;
}

typedef struct {
    void *code;
    int line;
} Frame;

/* Reads are told apart by their stacks. The GIL guards this. */
static struct Site {
    uint64_t stack, count;
    int64_t narrow, wide;
} sites[4096];

static struct Site *site_of(const Frame *frames, size_t depth) {
    uint64_t stack = getpid();
    for (size_t i = 0; i < depth; i++)
        stack = (stack ^ (uintptr_t)frames[i].code) * 0x9e3779b97f4a7c15u + frames[i].line;
    for (size_t step = 0; step < 8; step++) {
        struct Site *site = &sites[((stack >> 32) + step) % COUNT(sites)];
        if (site->count && site->stack != stack) continue;
        site->stack = stack;
        return site;
    }
    return NULL;
}

static void write_down(const struct Site *site, const Frame *frames, size_t depth) {
    char *text;
    size_t length;
    FILE *line = open_memstream(&text, &length);
    if (!line) return;
    fprintf(line, "%d %lu %ld %ld", getpid(), site->count, site->narrow, site->wide);
    for (size_t i = depth; i--;) {
        void *name = PyObject_GetAttrString(frames[i].code, "co_filename");
        const char *file = name ? PyUnicode_AsUTF8(name) : NULL;
        if (!file) PyErr_Clear();
        fprintf(line, "\t%d %s", frames[i].line, file ?: "");
        Py_DecRef(name);
    }
    fclose(line);
    report_line(".reads", text);
    free(text);
}

static void note_read(const char *values, size_t size) {
    Frame frames[32];
    size_t depth = 0;
    void *frame = PyEval_GetFrame();
    Py_IncRef(frame);
    while (frame && depth < COUNT(frames)) {
        frames[depth] = (Frame){PyFrame_GetCode(frame), PyFrame_GetLineNumber(frame)};
        Py_DecRef(frames[depth++].code); /* a running frame keeps its code alive */
        void *caller = PyFrame_GetBack(frame);
        Py_DecRef(frame);
        frame = caller;
    }
    Py_DecRef(frame);
    struct Site *site = depth ? site_of(frames, depth) : NULL;
    if (!site) return;
    int64_t narrow = largest(values, size, 4), wide = largest(values, size, 8);
    /* A site is written down again only when its count or its values have doubled. */
    bool news = !(site->count & (site->count + 1));
    news |= narrow / 2 >= site->narrow && narrow > 0;
    news |= wide / 2 >= site->wide && wide > 0;
    site->count++;
    if (!news) return;
    if (narrow > site->narrow) site->narrow = narrow;
    if (wide > site->wide) site->wide = wide;
    write_down(site, frames, depth);
}

void values_copied(CUdeviceptr to, CUdeviceptr from, size_t size) {
    if (!follow(to, from, size) || !PyFrame_GetBack || !PyGILState_GetThisThreadState()) return;
    int state = PyGILState_Ensure();
    note_read(pointer(to), size);
    PyGILState_Release(state);
}
