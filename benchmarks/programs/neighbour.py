"""A process that holds as many bytes of each GPU as the last line of its input says."""

import ctypes
import sys


def main() -> None:
    cuda, count = ctypes.CDLL(None), ctypes.c_int()
    cuda.cudaGetDeviceCount(ctypes.byref(count))
    pointers = [ctypes.c_void_p() for _ in range(count.value)]
    for line in sys.stdin:
        errors = []
        for device, pointer in enumerate(pointers):
            cuda.cudaSetDevice(device)
            cuda.cudaFree(pointer)
            errors.append(cuda.cudaMalloc(ctypes.byref(pointer), ctypes.c_size_t(int(line))))
        print(max(errors), flush=True)


if __name__ == "__main__":
    main()
