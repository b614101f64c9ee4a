// Loading and launching. A cubin that was built with line information holds its PTX, which ptx.py turns into a library.
#include <dlfcn.h>
#include <elf.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstring>
#include <mutex>

#include "driver.h"
#include "threads.h"

struct CUmod_st {
  std::string ptx;
  CUcontext context;  // or null for a library, which serves every context
  std::once_flag built;
  void* code;
};

struct CUfunc_st {
  CUmodule module;
  std::string name;
  int allowed_shared[kMostDevices];  // where it has opted in to more than usual
};

namespace {

constexpr u32 kMostParameterBytes = 32764;

std::string ptx_in(const void* image) {
  const char* bytes = static_cast<const char*>(image);
  if (memcmp(bytes, ELFMAG, SELFMAG)) return "";
  const auto& header = *static_cast<const Elf64_Ehdr*>(image);
  const auto* sections = reinterpret_cast<const Elf64_Shdr*>(bytes + header.e_shoff);
  std::string ptx;
  for (int i = 0; i < header.e_shnum; i++)
    if (strstr(bytes + sections[header.e_shstrndx].sh_offset + sections[i].sh_name, ".nv_debug_ptx_txt"))
      ptx.append(bytes + sections[i].sh_offset, sections[i].sh_size);
  return ptx;
}

CUresult load(CUmodule* module, const void* image, CUcontext context) {
  const std::string ptx = ptx_in(image);
  if (ptx.empty()) return refuse(CUDA_ERROR_INVALID_IMAGE, "the image is not a cubin that holds its PTX");
  if (ptx.find(".target sm_90") == ptx.npos) return refuse(CUDA_ERROR_NO_BINARY_FOR_GPU, "the cubin is not for sm_90");
  record("load", field("by", context ? "XLA" : "jaxq"));
  *module = new CUmod_st{ptx, context};
  return CUDA_SUCCESS;
}

void* symbol(CUmodule module, const std::string& name) {
  std::call_once(module->built, [&] {
    char path[] = "/tmp/stand-in-XXXXXX";
    close(mkstemp(path));
    FILE* translator = popen((getenv("STAND_IN_TRANSLATOR") + std::string(" ") + path).c_str(), "w");
    fwrite(module->ptx.data(), 1, module->ptx.size(), translator);
    if (pclose(translator) == 0 && !(module->code = dlopen(path, RTLD_NOW))) fprintf(stderr, "%s\n", dlerror());
    unlink(path);
  });
  return module->code ? dlsym(module->code, name.c_str()) : nullptr;
}

CUresult find(CUfunction* function, CUmodule module, const std::string& name) {
  if (module->ptx.find(".entry " + name + "(") == std::string::npos) return CUDA_ERROR_NOT_FOUND;
  *function = new CUfunc_st{module, name};
  return CUDA_SUCCESS;
}

CUresult set(CUfunction function, CUfunction_attribute attribute, int value, int device) {
  if (device < 0 || device >= device_count()) return refuse(CUDA_ERROR_INVALID_DEVICE, "there is no such device");
  if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) return CUDA_SUCCESS;
  if (value > kMostSharedBytes) return refuse(CUDA_ERROR_INVALID_VALUE, "no block can have that much shared memory");
  function->allowed_shared[device] = value;
  return CUDA_SUCCESS;
}

const char* beyond_limits(CUfunction function, const Entry& entry, Triple grid, Triple block, u32 shared, void** values,
                          int device) {
  const u64 threads = u64{block.x} * block.y * block.z;
  if (!grid.x || !grid.y || !grid.z || grid.x >> 31 || grid.y >> 16 || grid.z >> 16) return "the grid is out of range";
  if (!threads || threads > entry.most_threads || block.z > 64) return "the block is out of range";
  if (shared > u32(function->allowed_shared[device] ?: kUsualSharedBytes - entry.static_shared))
    return "it takes more shared memory than it opted in to";
  u32 bytes = 0;
  for (u32 i = 0; i < entry.parameters; i++) bytes += entry.parameter_bytes[i];
  if (bytes > kMostParameterBytes) return "the parameters are too large";
  // All of jaxq's parameters are buffers. An empty one lies in no allocation, so only its use would be a fault.
  for (u32 i = 0; i < entry.parameters && !function->module->context; i++) {
    const Allocation found = allocation_at(*static_cast<CUdeviceptr*>(values[i]));
    if (found.end && found.device != device) return "a parameter is not a buffer of this device";
  }
  return nullptr;
}

// STAND_IN_FAULT makes jaxq's kernels fail, for tests of what happens then.
bool has_fault(CUfunction function, const char* name) {
  return !function->module->context && !strcmp(getenv("STAND_IN_FAULT") ?: "", name);
}

}  // namespace

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared, CUstream stream, void** values, void**) {
  const CUcontext context = context_of(stream), own = function->module->context;
  if (!context || (own && own != context)) return refuse(CUDA_ERROR_INVALID_CONTEXT, "a launch is in the wrong context");
  if (has_fault(function, "crash")) raise(SIGSEGV);
  while (has_fault(function, "hang")) sleep(1);
  if (has_fault(function, "refuse")) return CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES;

  const auto* entry = static_cast<const Entry*>(symbol(function->module, "entry_" + function->name));
  if (!entry) return refuse(CUDA_ERROR_INVALID_PTX, function->name + " could not be translated");
  const Triple grid = {grid_x, grid_y, grid_z}, block = {block_x, block_y, block_z};
  if (const char* why = beyond_limits(function, *entry, grid, block, shared, values, context->device))
    return refuse(CUDA_ERROR_INVALID_VALUE, function->name + " cannot start, since " + why);
  record("launch", field("kernel", function->name) + field("device", context->device) + field("grid", grid_x) +
                       field("block", block_x) + field("shared_bytes", shared) + field("parameters", entry->parameters));
  if (has_fault(function, "idle")) return CUDA_SUCCESS;
  if (const char* fault = run_grid(*entry, grid, block, entry->static_shared + shared, values, context->device))
    return refuse(CUDA_ERROR_ILLEGAL_ADDRESS, function->name + " met " + fault);
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* how, CUfunction function, void** values, void** extra) {
  return cuLaunchKernel(function, how->gridDimX, how->gridDimY, how->gridDimZ, how->blockDimX, how->blockDimY,
                        how->blockDimZ, how->sharedMemBytes, how->hStream, values, extra);
}

// XLA loads modules.
CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  if (!current_context()) return refuse(CUDA_ERROR_INVALID_CONTEXT, "a module needs a context");
  return load(module, image, current_context());
}
CUresult cuModuleLoadFatBinary(CUmodule* module, const void* image) { return cuModuleLoadData(module, image); }
CUresult cuModuleUnload(CUmodule) { return CUDA_SUCCESS; }
CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  return find(function, module, name);
}
CUresult cuModuleGetGlobal(CUdeviceptr* address, size_t* size, CUmodule module, const char* name) {
  const auto* bytes = static_cast<const u64*>(symbol(module, "bytes_of_" + std::string(name)));
  if (!bytes) return CUDA_ERROR_NOT_FOUND;
  if (address) *address = reinterpret_cast<CUdeviceptr>(symbol(module, "ptx_" + std::string(name)));
  if (size) *size = *bytes;
  return CUDA_SUCCESS;
}
CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  return set(function, attribute, value, function->module->context->device);
}
CUresult cuFuncSetCacheConfig(CUfunction, CUfunc_cache) { return CUDA_SUCCESS; }
CUresult cuFuncGetAttribute(int* value, CUfunction_attribute, CUfunction) {
  *value = 0;
  return CUDA_SUCCESS;
}
CUresult cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, CUfunction, int, size_t, unsigned) {
  *blocks = 1;
  return CUDA_SUCCESS;
}

// cuda.core loads libraries. Their kernels can be launched as functions are.
CUresult cuLibraryLoadData(CUlibrary* library, const void* image, CUjit_option*, void**, unsigned, CUlibraryOption*,
                           void**, unsigned) {
  return load(reinterpret_cast<CUmodule*>(library), image, nullptr);
}
CUresult cuLibraryUnload(CUlibrary library) {
  // A kernel that outlived its library would then fail to launch.
  CUmodule module = reinterpret_cast<CUmodule>(library);
  std::call_once(module->built, [] {});
  module->code = nullptr;
  return CUDA_SUCCESS;
}
CUresult cuLibraryGetKernel(CUkernel* kernel, CUlibrary library, const char* name) {
  return find(reinterpret_cast<CUfunction*>(kernel), reinterpret_cast<CUmodule>(library), name);
}
CUresult cuKernelSetAttribute(CUfunction_attribute attribute, int value, CUkernel kernel, CUdevice device) {
  return set(reinterpret_cast<CUfunction>(kernel), attribute, value, device);
}
