/* What the emulated libcuda offers the other emulated libraries, beyond CUDA's driver API. */
#pragma once

#include <cuda.h>
#include <stdatomic.h>

#include "../box/box.h"

/* Returns from the caller if `call` fails. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        CUresult failure = (call);                                                                 \
        if (failure) return failure;                                                               \
    } while (0)

/* Valid once cuInit has succeeded. */
const Box *emu_box(void);
/* The box's number for a device ordinal, which CUDA_VISIBLE_DEVICES has renumbered. */
int emu_gpu(CUdevice device);
/* Makes `device`'s primary context current, creating it if need be, as the runtime does. */
CUresult emu_use_device(CUdevice device);
/* Keeps the current context; a thread that has none gets device 0's. */
CUresult emu_use_context(void);

/* Changes what this process holds of a device. The card is charged in whole pages. */
CUresult emu_charge(CUdevice device, Category category, int64_t change);

/* With these, startup/vram_stand_ins/footprint.py records what a piece of work took of the driver,
   and takes the same in another process. An identity names a kernel that the runtime registered. */
int64_t emu_held(CUdevice device, Category category);
/* Returns how many there are, which may be more than `room`. */
size_t emu_loaded_kernels(CUdevice device, uint64_t *identities, size_t room);
CUresult emu_load_kernel(uint64_t identity);

/* Names a call in $VRAM_EMULATOR_REPORT, once per process. */
void emu_report_unknown(const char *name);
/* Likewise, for a row of the table of stand-ins that was used. */
void emu_report_stand_in(const char *name);

/* Transfers above this size are skipped, so that device memory stays untouched and free. */
#define COPY_LIMIT (256 << 10)

typedef enum { KERNEL_NODE, BLAS_NODE, COPY_NODE, MEMSET_NODE, HOST_NODE, EVENT_NODE } NodeKind;

/* Puts a piece of work on a stream: a node if the stream is capturing, else nothing at all. */
CUresult emu_enqueue(CUstream stream, NodeKind kind, bool *captured);
CUresult emu_allocate(CUdeviceptr *address, size_t size);

/* Kernels that the runtime registers are known by the address of their host-side stub. */
CUmodule emu_register_module(const void *image);
void emu_register_kernel(CUmodule module, const void *stub, const char *name);
CUresult emu_launch(const void *kernel, CUstream stream);

/* Lives in memory that the ranks of one communicator share. */
typedef struct {
    atomic_uint rings, sleepers;
} Bell;

/* One rank's part in an operation that others must join. It counts itself in at `own`, and is
   done when each of `awaited` has counted as far. */
typedef struct {
    Bell *bell;
    atomic_uint *own;
    const atomic_uint *awaited;
    int awaited_count;
    const atomic_bool *aborted;
} Meeting;

/* Counts this rank in, and returns the count to wait for. */
unsigned emu_arrive(const Meeting *meeting, unsigned times);
void emu_await(const Meeting *meeting, unsigned count);
/* Launches a kernel that holds up its stream, not its caller, until the others have arrived. */
CUresult emu_enqueue_meeting(CUstream stream, const Meeting *meeting, bool *captured);
