/* The emulated libcudart is, like the real one, a thin layer over libcuda. */
#pragma once

#include <cuda_runtime_api.h>
#include <string.h>

#include "../cuda/services.h"

/* Keeps a failure for cudaGetLastError. */
cudaError_t finish(CUresult result);

/* Most calls create the device's context if there is none. Queries about devices do not. */
#define IN_CONTEXT(call) finish(emu_use_context() ?: (call))
#define INITIALISED(call) finish(cuInit(0) ?: (call))
/* A stream brings its own context, unless it is one of the default streams. */
#define ON_STREAM(stream, call)                                                                    \
    ((uintptr_t)(stream) > (uintptr_t)cudaStreamPerThread ? finish(call) : IN_CONTEXT(call))
