/* What cuBLAS and cuBLASLt share. */
#pragma once

#include "../cuda/services.h"

typedef enum { SUCCESS = 0, NOT_INITIALIZED = 1, ALLOC_FAILED = 3, EXECUTION_FAILED = 13 } Status;

Status emu_blas_launch(CUstream stream);
