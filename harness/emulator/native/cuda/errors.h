/* The errors that the emulator returns: the driver's name, the runtime's, and their wording,
   which callers match on. The two APIs number them alike. */

/* The runtime's error for a driver that is too old. The driver's own API has no name for it. */
#define INSUFFICIENT_DRIVER ((CUresult)35)

// clang-format off
#define ERRORS(X)                                                                                 \
    X(INVALID_VALUE, InvalidValue, "invalid argument")                                            \
    X(OUT_OF_MEMORY, MemoryAllocation, "out of memory")                                           \
    X(NOT_INITIALIZED, InitializationError, "initialization error")                               \
    X(NO_DEVICE, NoDevice, "no CUDA-capable device is detected")                                  \
    X(INVALID_DEVICE, InvalidDevice, "invalid device ordinal")                                    \
    X(INVALID_CONTEXT, DeviceUninitialized, "invalid device context")                             \
    X(UNSUPPORTED_LIMIT, UnsupportedLimit, "limit is not supported on this architecture")         \
    X(PEER_ACCESS_UNSUPPORTED, PeerAccessUnsupported,                                             \
      "peer access is not supported between these two devices")                                   \
    X(FILE_NOT_FOUND, FileNotFound, "file not found")                                             \
    X(OPERATING_SYSTEM, OperatingSystem, "OS call failed or operation not supported on this OS")  \
    X(INVALID_HANDLE, InvalidResourceHandle, "invalid resource handle")                           \
    X(ILLEGAL_STATE, IllegalState, "the operation cannot be performed in the present state")      \
    X(NOT_FOUND, SymbolNotFound, "named symbol not found")                                        \
    X(NOT_READY, NotReady, "device not ready")                                                    \
    X(PEER_ACCESS_ALREADY_ENABLED, PeerAccessAlreadyEnabled, "peer access is already enabled")    \
    X(CONTEXT_IS_DESTROYED, ContextIsDestroyed, "context is destroyed")                           \
    X(HOST_MEMORY_ALREADY_REGISTERED, HostMemoryAlreadyRegistered,                                \
      "part or all of the requested memory range is already mapped")                              \
    X(HOST_MEMORY_NOT_REGISTERED, HostMemoryNotRegistered,                                        \
      "pointer does not correspond to a registered memory region")                                \
    X(NOT_PERMITTED, NotPermitted, "operation not permitted")                                     \
    X(NOT_SUPPORTED, NotSupported, "operation not supported")                                     \
    X(STREAM_CAPTURE_UNSUPPORTED, StreamCaptureUnsupported,                                       \
      "operation not permitted when stream is capturing")                                         \
    X(STREAM_CAPTURE_INVALIDATED, StreamCaptureInvalidated,                                       \
      "operation failed due to a previous error during capture")                                  \
    X(STREAM_CAPTURE_MERGE, StreamCaptureMerge,                                                   \
      "operation would result in a merge of separate capture sequences")                          \
    X(STREAM_CAPTURE_UNMATCHED, StreamCaptureUnmatched,                                           \
      "capture was not ended in the same stream as it began")                                     \
    X(STREAM_CAPTURE_UNJOINED, StreamCaptureUnjoined, "capturing stream has unjoined work")       \
    X(STREAM_CAPTURE_IMPLICIT, StreamCaptureImplicit,                                             \
      "operation would make the legacy stream depend on a capturing blocking stream")             \
    X(CAPTURED_EVENT, CapturedEvent,                                                              \
      "operation not permitted on an event last recorded in a capturing stream")                  \
    X(STREAM_CAPTURE_WRONG_THREAD, StreamCaptureWrongThread,                                      \
      "attempt to terminate a thread-local capture sequence from another thread")
