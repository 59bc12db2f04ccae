/* One emulated machine: its settings, and the ledger that all of its processes share. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MAX_GPUS 16
#define COUNT(array) (sizeof(array) / sizeof *(array))
#define UNUSED __attribute__((unused))

/* The numbers in a box's settings file. Each is a key of DeviceProfile, with `_` for `.`. */
// clang-format off
#define BOX_NUMBERS(X)                                                                            \
    X(memory_total) X(memory_reserved) X(memory_page) X(memory_context) X(memory_pinned_limit)    \
    X(chip_major) X(chip_minor) X(chip_multiprocessors) X(chip_threads_per_multiprocessor)        \
    X(chip_blocks_per_multiprocessor) X(chip_shared_memory_per_multiprocessor) X(chip_l2_cache)   \
    X(chip_clock_mhz) X(chip_memory_clock_mhz) X(chip_memory_bus_bits)                            \
    X(links_peer_access) X(links_nvlinks) X(links_multicast_page) X(driver_cuda)                  \
    X(modules_first_kernel) X(modules_kernel) X(handles_cublas) X(handles_stream)                 \
    X(graphs_executable) X(graphs_kernel_node) X(graphs_copy_node) X(graphs_memset_node)          \
    X(graphs_blas_node) X(graphs_other_node) X(graphs_arguments_2kib) X(graphs_arguments_4kib)    \
    X(nccl_library) X(nccl_communicator) X(nccl_channels) X(nccl_peer_channels)                   \
    X(nccl_connection) X(nccl_multi_rank_communicator) X(nccl_first_kernel)                       \
    X(nvml_hide_processes) X(nvml_host_pids) X(nvml_hide_process_memory) X(nvml_reverse_order)    \
    X(nvml_mig) X(nvml_unbooked) X(nvml_forbidden) X(nvml_lost) X(nvml_old_driver)                \
    X(nvml_unified_memory) X(nvml_page_cache)
// clang-format on

typedef struct {
#define X(name) int64_t name;
    BOX_NUMBERS(X)
#undef X
    int gpus;
    char folder[4096];
    char device_name[96];
    char driver_version[80];
    char uuids[MAX_GPUS][48];
} Box;

/* Reads the box in `folder`, or in $VRAM_EMULATOR_BOX if that is NULL. */
bool box_read(Box *box, const char *folder);

/* Whether the GPU has fallen off the bus, which can happen at any time. */
bool box_is_lost(const Box *box, int gpu);

static inline bool box_is_forbidden(const Box *box, int gpu) {
    return box->nvml_forbidden >> gpu & 1;
}

static inline int box_pci_bus(int gpu) { return 0x10 + gpu; }

/* ledger.py reads the same file: keep Category and Account in step with it. */
typedef enum { ALLOCATIONS, CONTEXT, MODULES, HANDLES, GRAPHS, COMMUNICATORS, CATEGORIES } Category;

/* Pinned memory is booked like a GPU's, under this number. */
#define HOST (-1)

/* What one process holds on one GPU. It outlives the process, for whoever wants its peaks. */
typedef struct {
    int32_t pid, gpu;
    int64_t closed;
    int64_t total, peak_total;
    int64_t bytes[CATEGORIES], peak_bytes[CATEGORIES];
} Account;

bool ledger_open(const Box *box);
void ledger_leave_after_fork(void);
/* Walks the accounts of living processes on a GPU. Start with `after` NULL. */
const Account *ledger_next(int gpu, const Account *after);
int64_t ledger_used(int gpu);
/* Changes this process's account, unless the GPU would then hold more than `limit`.
   Threads of one process must take turns. */
bool ledger_charge(int gpu, Category category, int64_t change, int64_t limit);
