// Allocations and copies.
#include <sys/mman.h>

#include <cstring>
#include <map>
#include <mutex>

#include "driver.h"

namespace {

constexpr size_t kDeviceBytes = size_t{4} << 30;  // the host gives only the pages that are touched
constexpr size_t kGap = 4096;                     // so that a step past one allocation does not land in the next

std::mutex lock;
auto& allocations = *new std::map<CUdeviceptr, Allocation>;  // by their ends; XLA frees some as the process exits

CUresult allocate(CUdeviceptr* pointer, size_t size, int device) {
  void* start = mmap(nullptr, size + kGap, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) return CUDA_ERROR_OUT_OF_MEMORY;
  *pointer = reinterpret_cast<CUdeviceptr>(start);
  const std::lock_guard held(lock);
  allocations[*pointer + size] = {*pointer, *pointer + size, device};
  return CUDA_SUCCESS;
}

void* on_host(CUdeviceptr pointer) { return reinterpret_cast<void*>(pointer); }

CUresult copy(const char* direction, void* to, const void* from, size_t size) {
  record("copy", field("direction", direction) + field("bytes", size));
  memmove(to, from, size);
  return CUDA_SUCCESS;
}

template <class T>
CUresult fill(CUdeviceptr to, T value, size_t count) {
  std::fill_n(static_cast<T*>(on_host(to)), count, value);
  return CUDA_SUCCESS;
}

}  // namespace

Allocation allocation_at(CUdeviceptr address) {
  const std::lock_guard held(lock);
  const auto found = allocations.upper_bound(address);
  return found != allocations.end() && found->second.start <= address ? found->second : Allocation{};
}

CUresult cuDeviceTotalMem(size_t* total, CUdevice) {
  *total = kDeviceBytes;
  return CUDA_SUCCESS;
}
CUresult cuMemGetInfo(size_t* free, size_t* total) {
  *free = *total = kDeviceBytes;
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr* pointer, size_t size) {
  if (!current_context()) return refuse(CUDA_ERROR_INVALID_CONTEXT, "an allocation needs a context");
  return allocate(pointer, size, current_context()->device);
}
CUresult cuMemHostAlloc(void** pointer, size_t size, unsigned) {
  return allocate(reinterpret_cast<CUdeviceptr*>(pointer), size, -1);
}
CUresult cuMemFree(CUdeviceptr pointer) {
  const Allocation old = allocation_at(pointer);
  if (old.start != pointer) return refuse(CUDA_ERROR_INVALID_VALUE, "what was freed is not an allocation");
  const std::lock_guard held(lock);
  allocations.erase(old.end);
  munmap(on_host(pointer), old.end - old.start + kGap);
  return CUDA_SUCCESS;
}
CUresult cuMemFreeHost(void* pointer) { return cuMemFree(reinterpret_cast<CUdeviceptr>(pointer)); }
CUresult cuPointerGetAttribute(void* value, CUpointer_attribute attribute, CUdeviceptr pointer) {
  if (attribute != CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL) return CUDA_ERROR_NOT_SUPPORTED;
  const Allocation found = allocation_at(pointer);
  *static_cast<int*>(value) = found.end ? found.device : current_context()->device;  // or else it is in a module
  return CUDA_SUCCESS;
}
CUresult cuMemHostRegister(void*, size_t, unsigned) { return CUDA_SUCCESS; }
CUresult cuMemHostUnregister(void*) { return CUDA_SUCCESS; }

// XLA reserves addresses and then maps memory there. Here reserving allocates, and the rest has nothing left to do.
CUresult cuMemAddressReserve(CUdeviceptr* pointer, size_t size, size_t, CUdeviceptr, unsigned long long) {
  return cuMemAlloc(pointer, size);
}
CUresult cuMemAddressFree(CUdeviceptr pointer, size_t) { return cuMemFree(pointer); }
CUresult cuMemGetAllocationGranularity(size_t* bytes, const CUmemAllocationProp*, CUmemAllocationGranularity_flags) {
  *bytes = 4;  // far finer than a GPU's, so that an allocation ends where its array does
  return CUDA_SUCCESS;
}
CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, size_t, const CUmemAllocationProp*, unsigned long long) {
  *handle = 1;
  return CUDA_SUCCESS;
}
CUresult cuMemRelease(CUmemGenericAllocationHandle) { return CUDA_SUCCESS; }
CUresult cuMemMap(CUdeviceptr, size_t, size_t, CUmemGenericAllocationHandle, unsigned long long) { return CUDA_SUCCESS; }
CUresult cuMemUnmap(CUdeviceptr, size_t) { return CUDA_SUCCESS; }
CUresult cuMemSetAccess(CUdeviceptr, size_t, const CUmemAccessDesc*, size_t) { return CUDA_SUCCESS; }

CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t size) { return copy("in", on_host(to), from, size); }
CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t size) { return copy("out", to, on_host(from), size); }
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t size, CUstream) {
  return cuMemcpyHtoD(to, from, size);
}
CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t size, CUstream) { return cuMemcpyDtoH(to, from, size); }
CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream) {
  return copy("within", on_host(to), on_host(from), size);
}
CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext, CUdeviceptr from, CUcontext, size_t size, CUstream) {
  return copy("between", on_host(to), on_host(from), size);
}
CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t count, CUstream) { return fill(to, value, count); }
CUresult cuMemsetD32Async(CUdeviceptr to, unsigned value, size_t count, CUstream) { return fill(to, value, count); }
