// Devices, contexts, streams and events, and the log.
#include <dlfcn.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <vector>

#include "driver.h"

namespace {

CUctx_st contexts[kMostDevices] = {{0}, {1}, {2}, {3}, {4}, {5}, {6}, {7}};
thread_local CUcontext stack[16];
thread_local int depth;

#define HAS(name, value) {CU_DEVICE_ATTRIBUTE_##name, value}
const std::map<CUdevice_attribute, int> kH100 = {
    HAS(COMPUTE_CAPABILITY_MAJOR, 9), HAS(MULTIPROCESSOR_COUNT, 132), HAS(WARP_SIZE, 32),
    HAS(MAX_THREADS_PER_BLOCK, 1024), HAS(MAX_THREADS_PER_MULTIPROCESSOR, 2048), HAS(MAX_BLOCKS_PER_MULTIPROCESSOR, 32),
    HAS(MAX_BLOCK_DIM_X, 1024), HAS(MAX_BLOCK_DIM_Y, 1024), HAS(MAX_BLOCK_DIM_Z, 64),
    HAS(MAX_GRID_DIM_X, 2147483647), HAS(MAX_GRID_DIM_Y, 65535), HAS(MAX_GRID_DIM_Z, 65535),
    HAS(MAX_SHARED_MEMORY_PER_BLOCK, kUsualSharedBytes), HAS(MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, kMostSharedBytes),
    HAS(MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, 233472), HAS(RESERVED_SHARED_MEMORY_PER_BLOCK, 1024),
    HAS(MAX_REGISTERS_PER_BLOCK, 65536), HAS(MAX_REGISTERS_PER_MULTIPROCESSOR, 65536),
    HAS(CLOCK_RATE, 1980000), HAS(MEMORY_CLOCK_RATE, 2619000), HAS(GLOBAL_MEMORY_BUS_WIDTH, 5120),
    HAS(L2_CACHE_SIZE, 52428800), HAS(SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO, 2),
    HAS(UNIFIED_ADDRESSING, 1), HAS(VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, 1),
};

template <class T, class Value>
CUresult give(T* place, Value value) {
  *place = value;
  return CUDA_SUCCESS;
}

CUresult lacking() { return refuse(CUDA_ERROR_NOT_SUPPORTED, "it lacks a function that cuda.core called"); }

bool exists(CUdevice device) { return 0 <= device && device < device_count(); }

}  // namespace

int device_count() { return atoi(getenv("STAND_IN_DEVICES")); }

CUcontext current_context() { return stack[depth]; }

CUcontext context_of(CUstream stream) { return stream > CU_STREAM_PER_THREAD ? stream->context : current_context(); }

void record(const char* call, const std::string& fields) {
  static FILE* const log = fopen((getenv("STAND_IN_LOGS") + ("/" + std::to_string(getpid()))).c_str(), "a");
  fprintf(log, "{\"call\": \"%s\"%s}\n", call, fields.c_str());
  fflush(log);
}

CUresult refuse(CUresult error, const std::string& why) {
  record("refusal", field("why", why));
  fprintf(stderr, "The stand-in driver refuses: %s\n", why.c_str());
  return error;
}

// cuda.bindings finds every function this way, and cuda.core wants all to exist. cuda.h gives some of their names a suffix.
CUresult cuGetProcAddress(const char* name, void** function, int, cuuint64_t, CUdriverProcAddressQueryResult* status) {
  static void* const self = dlopen("libcuda.so.1", RTLD_NOW);
  *function = dlsym(self, (name + std::string("_v2")).c_str()) ?: dlsym(self, name) ?: (void*)lacking;
  if (status) *status = CU_GET_PROC_ADDRESS_SUCCESS;
  return CUDA_SUCCESS;
}

CUresult cuInit(unsigned) { return CUDA_SUCCESS; }
CUresult cuDriverGetVersion(int* version) { return give(version, CUDA_VERSION); }
CUresult cuGetErrorString(CUresult, const char** text) { return give(text, "see what the stand-in driver printed"); }
CUresult cuGetErrorName(CUresult error, const char** name) {
  return give(name, strdup(("CUDA_ERROR_" + std::to_string(error)).c_str()));
}

CUresult cuDeviceGetCount(int* count) { return give(count, device_count()); }
CUresult cuDeviceGet(CUdevice* device, int number) {
  return exists(number) ? give(device, number) : CUDA_ERROR_INVALID_DEVICE;
}
CUresult cuDeviceGetName(char* name, int size, CUdevice) {
  snprintf(name, size, "Stand-in H100");
  return CUDA_SUCCESS;
}
CUresult cuDeviceGetPCIBusId(char* name, int size, CUdevice device) {
  snprintf(name, size, "ffff:%02x:00.0", device);
  return CUDA_SUCCESS;
}
CUresult cuDeviceGetUuid(CUuuid* id, CUdevice device) { return give(id, CUuuid{{char(device + 1)}}); }
CUresult cuDeviceCanAccessPeer(int* can, CUdevice, CUdevice) { return give(can, 0); }
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  if (!exists(device)) return refuse(CUDA_ERROR_INVALID_DEVICE, "there is no device " + std::to_string(device));
  return give(value, kH100.count(attribute) ? kH100.at(attribute) : 0);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) { return give(context, &contexts[device]); }
CUresult cuDevicePrimaryCtxRelease(CUdevice) { return CUDA_SUCCESS; }
CUresult cuDevicePrimaryCtxSetFlags(CUdevice, unsigned) { return CUDA_SUCCESS; }
CUresult cuDevicePrimaryCtxGetState(CUdevice, unsigned* flags, int* active) { return give(flags, *active = 0); }
CUresult cuCtxGetCurrent(CUcontext* context) { return give(context, stack[depth]); }
CUresult cuCtxSetCurrent(CUcontext context) { return give(&stack[depth], context); }
CUresult cuCtxPushCurrent(CUcontext context) { return give(&stack[++depth], context); }
CUresult cuCtxPopCurrent(CUcontext* context) {
  if (context) *context = stack[depth];
  depth--;
  return CUDA_SUCCESS;
}
CUresult cuCtxGetDevice(CUdevice* device) {
  return stack[depth] ? give(device, stack[depth]->device) : CUDA_ERROR_INVALID_CONTEXT;
}
CUresult cuCtxSynchronize() { return CUDA_SUCCESS; }
CUresult cuCtxGetStreamPriorityRange(int* least, int* greatest) { return give(least, *greatest = 0); }

CUresult cuStreamCreate(CUstream* stream, unsigned) {
  if (!current_context()) return refuse(CUDA_ERROR_INVALID_CONTEXT, "a stream needs a context");
  return give(stream, new CUstream_st{current_context()});
}
CUresult cuStreamCreateWithPriority(CUstream* stream, unsigned flags, int) { return cuStreamCreate(stream, flags); }
CUresult cuStreamDestroy(CUstream) { return CUDA_SUCCESS; }
CUresult cuStreamQuery(CUstream) { return CUDA_SUCCESS; }
CUresult cuStreamGetCtx(CUstream stream, CUcontext* context) { return give(context, context_of(stream)); }
CUresult cuStreamWaitEvent(CUstream, CUevent, unsigned) { return CUDA_SUCCESS; }
CUresult cuStreamIsCapturing(CUstream, CUstreamCaptureStatus* status) {
  return give(status, CU_STREAM_CAPTURE_STATUS_NONE);
}
CUresult cuStreamSynchronize(CUstream) {
  record("wait", "");
  return CUDA_SUCCESS;
}
CUresult cuLaunchHostFunc(CUstream, CUhostFn function, void* data) {
  function(data);
  return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent* event, unsigned) { return give(event, static_cast<CUevent>(malloc(1))); }
CUresult cuEventDestroy(CUevent event) {
  free(event);
  return CUDA_SUCCESS;
}
CUresult cuEventRecord(CUevent, CUstream) { return CUDA_SUCCESS; }
CUresult cuEventQuery(CUevent) { return CUDA_SUCCESS; }
CUresult cuEventSynchronize(CUevent) { return CUDA_SUCCESS; }
CUresult cuEventElapsedTime(float* milliseconds, CUevent, CUevent) { return give(milliseconds, 1); }
