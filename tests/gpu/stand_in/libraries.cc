// The little that XLA asks of CUDA's runtime, of NVML and of cuDNN before it will run anything. The real ones need
// parts of the driver that NVIDIA does not document.
#include <cstdio>

#include "driver.h"

extern "C" {

int cudaRuntimeGetVersion(int* version) { return cuDriverGetVersion(version); }
int cudaDriverGetVersion(int* version) { return cuDriverGetVersion(version); }
int cudaGetDeviceCount(int* count) { return cuDeviceGetCount(count); }
int cudaGetLastError() { return 0; }
int cudaPeekAtLastError() { return 0; }
const char* cudaGetErrorString(int) { return "the stand-in's runtime lacks a function"; }

int nvmlInit_v2() { return 0; }
int nvmlSystemGetDriverVersion(char* version, unsigned size) {
  snprintf(version, size, "580.0.0");
  return 0;
}

int cudnnCreate(void** handle) {
  *handle = handle;
  return 0;
}
int cudnnDestroy(void*) { return 0; }
int cudnnSetStream(void*, CUstream) { return 0; }
int cudnnGetProperty(int part, int* value) {
  *value = part == 0 ? 9 : 99;  // any version of 9 that is at least XLA's
  return 0;
}
}
