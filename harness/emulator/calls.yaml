# Every call of the seven libraries falls under one of these:
#
#   modelled   written out in native/<library>/
#   launches   modelled too: a cuBLAS or cuDNN routine, which is one kernel on its handle's stream
#   no_effect  has no effect on memory and nothing to return, so it just succeeds
#   refused    has no effect on memory, and fails as "not supported", which callers expect
#
# Any other call is unknown. It succeeds without doing anything, and is named in the result.

cuda:
  modelled: >
    cuCtxEnablePeerAccess cuCtxGetCurrent cuCtxGetDevice cuCtxGetDevice_v2 cuCtxGetLimit
    cuCtxGetStreamPriorityRange cuCtxPopCurrent_v2 cuCtxPushCurrent_v2 cuCtxSetCurrent
    cuCtxSynchronize cuCtxSynchronize_v2 cuDeviceCanAccessPeer cuDeviceGet cuDeviceGetAttribute
    cuDeviceGetCount cuDeviceGetName cuDeviceGetPCIBusId cuDeviceGetUuid cuDeviceGetUuid_v2
    cuDevicePrimaryCtxGetState cuDevicePrimaryCtxRelease_v2 cuDevicePrimaryCtxReset_v2
    cuDevicePrimaryCtxRetain cuDeviceTotalMem_v2 cuDriverGetVersion cuEventCreate cuEventDestroy_v2
    cuEventElapsedTime cuEventElapsedTime_v2 cuEventQuery cuEventRecord cuEventRecordWithFlags
    cuEventSynchronize cuFuncGetAttribute cuGetErrorName cuGetErrorString cuGetExportTable
    cuGetProcAddress cuGetProcAddress_v2 cuGraphDestroy cuGraphExecDestroy cuGraphGetNodes
    cuGraphInstantiateWithFlags cuGraphLaunch cuGraphNodeGetType cuInit cuIpcCloseMemHandle
    cuIpcGetMemHandle cuIpcOpenMemHandle_v2 cuKernelGetAttribute cuKernelGetFunction
    cuLaunchCooperativeKernel cuLaunchHostFunc cuLaunchKernel cuLaunchKernelEx cuLibraryGetKernel
    cuLibraryEnumerateKernels cuLibraryGetKernelCount cuLibraryLoadFromFile
    cuLibraryGetModule cuLibraryLoadData cuLibraryUnload cuMemAddressFree cuMemAddressReserve
    cuMemAllocAsync cuMemAllocHost_v2 cuMemAlloc_v2 cuMemCreate cuMemExportToShareableHandle
    cuMemFreeAsync cuMemFreeHost cuMemFree_v2 cuMemGetAddressRange_v2 cuMemGetAllocationGranularity
    cuMemGetAllocationPropertiesFromHandle cuMemGetInfo_v2 cuMemHostAlloc
    cuMemHostGetDevicePointer_v2 cuMemHostRegister_v2 cuMemHostUnregister
    cuMemImportFromShareableHandle cuMemMap cuMemRelease cuMemRetainAllocationHandle cuMemUnmap
    cuMemcpy cuMemcpyAsync cuMemcpyDtoDAsync_v2 cuMemcpyDtoD_v2 cuMemcpyDtoHAsync_v2 cuMemcpyDtoH_v2
    cuMemcpyHtoDAsync_v2 cuMemcpyHtoD_v2 cuMemsetD32Async cuMemsetD32_v2 cuMemsetD8Async
    cuMemsetD8_v2 cuModuleGetFunction cuModuleLoad cuModuleLoadData cuModuleLoadDataEx
    cuModuleLoadFatBinary cuModuleUnload cuMulticastCreate cuMulticastGetGranularity
    cuOccupancyMaxActiveBlocksPerMultiprocessor cuOccupancyMaxActiveClusters cuPointerGetAttribute
    cuPointerGetAttributes cuStreamBeginCapture_v2 cuStreamCreate cuStreamCreateWithPriority
    cuStreamDestroy_v2 cuStreamEndCapture cuStreamGetCaptureInfo_v2 cuStreamGetCaptureInfo_v3
    cuStreamGetCtx cuStreamGetFlags cuStreamGetPriority cuStreamIsCapturing cuStreamQuery
    cuStreamSynchronize cuStreamWaitEvent cuThreadExchangeStreamCaptureMode
  no_effect: >
    cuCtxSetCacheConfig cuCtxSetSharedMemConfig cuFuncSetAttribute cuFuncSetCacheConfig
    cuFuncSetSharedMemConfig cuGraphUpload cuKernelSetAttribute cuKernelSetCacheConfig
    cuLogsRegisterCallback cuLogsUnregisterCallback cuMemSetAccess cuMulticastAddDevice
    cuMulticastBind* cuMulticastUnbind cuProfilerSt* cuTensorMap*

cudart:
  modelled: >
    __cudaGetKernel __cudaInitModule __cudaLaunchKernel __cudaPopCallConfiguration
    __cudaPushCallConfiguration __cudaRegisterFatBinary __cudaRegisterFunction
    cudaDeviceCanAccessPeer cudaDeviceEnablePeerAccess cudaDeviceGetAttribute cudaDeviceGetLimit
    cudaDeviceGetPCIBusId cudaDeviceGetStreamPriorityRange cudaDeviceReset cudaDeviceSynchronize
    cudaDriverGetVersion cudaEventCreate cudaEventCreateWithFlags cudaEventDestroy
    cudaEventElapsedTime cudaEventQuery cudaEventRecord cudaEventRecordWithFlags
    cudaEventSynchronize cudaFree cudaFreeAsync cudaFreeHost cudaFuncGetAttributes cudaGetDevice
    cudaGetDeviceCount cudaGetDeviceProperties cudaGetDeviceProperties_v2 cudaGetDriverEntryPoint
    cudaGetDriverEntryPointByVersion cudaGetErrorName cudaGetErrorString cudaGetFuncBySymbol
    cudaGetKernel cudaGetLastError cudaGetSymbolAddress cudaGraphDestroy cudaGraphExecDestroy
    cudaGraphGetNodes cudaGraphInstantiate cudaGraphInstantiateWithFlags cudaGraphLaunch
    cudaGraphNodeGetType cudaHostAlloc cudaHostGetDevicePointer cudaHostRegister cudaHostUnregister
    cudaIpcCloseMemHandle cudaIpcGetMemHandle cudaIpcOpenEventHandle cudaIpcOpenMemHandle
    cudaLaunchCooperativeKernel cudaLaunchHostFunc cudaLaunchKernel cudaLaunchKernelExC
    cudaLibraryGetKernel cudaLibraryLoadData cudaLibraryUnload cudaMalloc cudaMallocAsync
    cudaMallocHost cudaMemGetInfo cudaMemcpy cudaMemcpy2DAsync cudaMemcpyAsync cudaMemcpyPeerAsync
    cudaMemset cudaMemsetAsync cudaOccupancyMaxActiveBlocksPerMultiprocessor
    cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags cudaOccupancyMaxActiveClusters
    cudaPeekAtLastError cudaPointerGetAttributes cudaRuntimeGetVersion cudaSetDevice
    cudaStreamAddCallback cudaStreamBeginCapture cudaStreamCreate cudaStreamCreateWithFlags
    cudaStreamCreateWithPriority cudaStreamDestroy cudaStreamEndCapture cudaStreamGetCaptureInfo
    cudaStreamGetCaptureInfo_v2 cudaStreamGetCaptureInfo_v3 cudaStreamGetFlags cudaStreamGetPriority
    cudaStreamIsCapturing cudaStreamQuery cudaStreamSynchronize cudaStreamWaitEvent
    cudaThreadExchangeStreamCaptureMode
  no_effect: >
    __cudaRegisterFatBinaryEnd __cudaRegisterHostVar __cudaRegisterManagedVar __cudaRegisterVar
    __cudaUnregisterFatBinary cudaCtxResetPersistingL2Cache cudaDeviceSetCacheConfig
    cudaFuncSetAttribute cudaFuncSetCacheConfig cudaGraphUpload cudaIpcGetEventHandle
    cudaKernelSetAttributeForDevice cudaMemcpyToSymbol cudaMemcpyToSymbolAsync cudaProfilerSt*
    cudaSetDeviceFlags cudaStreamSetAttribute

cublas:
  modelled: >
    cublasCreate_v2 cublasDestroy_v2 cublasGetMathMode cublasGetPointerMode_v2 cublasGetStream_v2
    cublasGetVersion_v2 cublasSetMathMode cublasSetPointerMode_v2 cublasSetStream_v2
  launches: >
    cublas[SDCZH]gemm* cublasGemm*Ex cublasGemm*Ex_64 cublas[SDCZ]gemv* cublas[SDCZ]dot*
    cublasDotEx* cublasDotcEx* cublas[SDCZ]trsm* cublas[SDCZ]ge[tql]??Batched
    cublas[SDCZ]gelsBatched cublas[SDCZ]axpy* cublas[SDCZ]scal* cublas[SDCZ]ger*
  no_effect: cublasSetAtomicsMode cublasSetSmCountTarget cublasSetWorkspace_v2

cublasLt:
  modelled: >
    cublasLtCreate cublasLtGetCudartVersion cublasLtGetVersion cublasLtMatmul
    cublasLtMatmulAlgoGetHeuristic cublasLtMatmulDescCreate cublasLtMatmulPreferenceCreate
    cublasLtMatrixLayoutCreate
  no_effect: cublasLt*Destroy cublasLt*SetAttribute

cudnn:
  modelled: >
    cudnnBackendCreateDescriptor cudnnBackendGetAttribute cudnnCreate
    cudnnCreateActivationDescriptor cudnnCreateCTCLossDescriptor cudnnCreateConvolutionDescriptor
    cudnnCreateDropoutDescriptor cudnnCreateFilterDescriptor cudnnCreatePoolingDescriptor
    cudnnCreateRNNDataDescriptor cudnnCreateRNNDescriptor cudnnCreateSpatialTransformerDescriptor
    cudnnCreateTensorDescriptor cudnnDestroy cudnnDestroyRNNDescriptor cudnnDestroyTensorDescriptor
    cudnnDropoutGetStatesSize cudnnGetBatchNormalizationBackwardExWorkspaceSize
    cudnnGetBatchNormalizationForwardTrainingExWorkspaceSize
    cudnnGetBatchNormalizationTrainingExReserveSpaceSize cudnnGetCTCLossWorkspaceSize
    cudnnGetCTCLossWorkspaceSize_v8 cudnnGetCudartVersion cudnnGetErrorString
    cudnnGetLastErrorString cudnnGetProperty cudnnGetRNNTempSpaceSizes cudnnGetRNNWeightParams
    cudnnGetRNNWeightSpaceSize cudnnGetStream cudnnGetTensorNdDescriptor cudnnGetVersion
    cudnnSetRNNDescriptor_v8 cudnnSetStream cudnnSetTensorNdDescriptor
  launches: >
    cudnnBackendExecute cudnnBatchNormalization* cudnnCTCLoss cudnnCTCLoss_v8 cudnnConvolution*
    cudnnPoolingBackward cudnnPoolingForward cudnnRNNBackward* cudnnRNNForward cudnnSpatialTf*
  no_effect: >
    cudnnBackendDestroyDescriptor cudnnBackendFinalize cudnnBackendSetAttribute
    cudnnDestroy*Descriptor cudnnRestoreDropoutDescriptor cudnnSet*Descriptor* cudnnSetConvolution*

nccl:
  modelled: >
    ncclAllGather ncclAllReduce ncclAlltoAll ncclBcast ncclBroadcast ncclCommAbort ncclCommCount
    ncclCommCuDevice ncclCommDestroy ncclCommGetAsyncError ncclCommInitAll ncclCommInitRank
    ncclCommInitRankConfig ncclCommInitRankScalable ncclCommSplit ncclCommUserRank ncclGather
    ncclGetErrorString ncclGetLastError ncclGetUniqueId ncclGetVersion ncclGroupEnd ncclGroupStart
    ncclMemAlloc ncclMemFree ncclRecv ncclReduce ncclReduceScatter ncclScatter ncclSend
  no_effect: >
    ncclCommDeregister ncclCommFinalize ncclCommRegister ncclRedOpCreatePreMulSum ncclRedOpDestroy

nvml:
  modelled: >
    nvmlDeviceGetComputeMode nvmlDeviceGetComputeRunningProcesses
    nvmlDeviceGetComputeRunningProcesses_v2 nvmlDeviceGetComputeRunningProcesses_v3
    nvmlDeviceGetCount_v2 nvmlDeviceGetCudaComputeCapability nvmlDeviceGetGpuFabricInfoV
    nvmlDeviceGetGraphicsRunningProcesses_v3 nvmlDeviceGetHandleByIndex_v2
    nvmlDeviceGetHandleByPciBusId_v2 nvmlDeviceGetHandleByUUID nvmlDeviceGetIndex
    nvmlDeviceGetMaxClockInfo nvmlDeviceGetMemoryInfo nvmlDeviceGetMemoryInfo_v2
    nvmlDeviceGetMaxMigDeviceCount nvmlDeviceGetMigDeviceHandleByIndex
    nvmlDeviceGetMigMode nvmlDeviceGetMinorNumber nvmlDeviceGetName nvmlDeviceGetNumaNodeId
    nvmlDeviceGetNvLinkRemoteDeviceType nvmlDeviceGetNvLinkState nvmlDeviceGetP2PStatus
    nvmlDeviceGetPciInfo_v3 nvmlDeviceGetUUID nvmlDeviceIsMigDeviceHandle nvmlErrorString nvmlInit
    nvmlInitWithFlags nvmlInit_v2 nvmlShutdown nvmlSystemGetCudaDriverVersion
    nvmlSystemGetCudaDriverVersion_v2 nvmlSystemGetDriverVersion
  # The rest reads sensors and changes settings. Real cards refuse much of it too.
  refused: "*"
  refusal: 3
