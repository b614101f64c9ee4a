// The XLA FFI handler for CUDA: launches a kernel that NVRTC compiled at run time, on XLA's stream.
// It finds the driver when first called, so it builds with no CUDA toolkit.
#include <dlfcn.h>

#include <string>
#include <vector>

#include "xla/ffi/api/ffi.h"

namespace ffi = xla::ffi;
struct CUstream_st;

namespace {

using LaunchKernel = int (*)(void* kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                             unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream_st*, void** parameters,
                             void** extra);
using ErrorName = int (*)(int status, const char** name);

// The kernel takes every argument buffer. The results alias the last of them.
ffi::Error Launch(CUstream_st* stream, ffi::RemainingArgs arguments, ffi::RemainingRets, int64_t kernel, int64_t grid,
                  int64_t block, int64_t shared_bytes) {
  static void* const driver = dlopen("libcuda.so.1", RTLD_NOW);
  static const auto launch = driver ? reinterpret_cast<LaunchKernel>(dlsym(driver, "cuLaunchKernel")) : nullptr;
  if (!launch) return ffi::Error::Internal("jaxq: libcuda.so.1 was not found. Install the NVIDIA driver.");

  std::vector<void*> buffers(arguments.size()), parameters(arguments.size());
  for (size_t i = 0; i < arguments.size(); i++) {
    buffers[i] = arguments.get<ffi::AnyBuffer>(i)->untyped_data();
    parameters[i] = &buffers[i];
  }
  const int status = launch(reinterpret_cast<void*>(kernel), grid, 1, 1, block, 1, 1, shared_bytes, stream,
                            parameters.data(), nullptr);
  if (status == 0) return ffi::Error::Success();
  const char* name = nullptr;
  if (const auto name_of = reinterpret_cast<ErrorName>(dlsym(driver, "cuGetErrorName"))) name_of(status, &name);
  return ffi::Error::Internal("jaxq: cuLaunchKernel failed with CUDA error " + std::to_string(status) + ", " +
                              (name ? name : "which has no name") + ". Set JAX_PLATFORMS=cpu to run without the GPU.");
}

}  // namespace

#pragma GCC visibility push(default)
XLA_FFI_DEFINE_HANDLER_SYMBOL(jaxq_launch, Launch,
                              ffi::Ffi::Bind()
                                  .Ctx<ffi::PlatformStream<CUstream_st*>>()
                                  .RemainingArgs()
                                  .RemainingRets()
                                  .Attr<int64_t>("kernel")
                                  .Attr<int64_t>("grid")
                                  .Attr<int64_t>("block")
                                  .Attr<int64_t>("shared_bytes"));
#pragma GCC visibility pop
