// What the parts of the stand-in for NVIDIA's driver share. It offers H100s whose memory is the host's, and does all
// work at once, in the thread that asks for it. NVIDIA's cuda.h gives the signatures, and documents the limits.
#pragma once

#include <cuda.h>

#include <string>

struct CUctx_st {
  int device;
};

struct CUstream_st {
  CUcontext context;
};

constexpr int kMostDevices = 8;
constexpr int kUsualSharedBytes = 49152, kMostSharedBytes = 232448;

int device_count();
CUcontext current_context();

// The context that work on this stream runs in, or null.
CUcontext context_of(CUstream);

struct Allocation {
  CUdeviceptr start, end;
  int device;  // or -1 for pinned host memory, which every device can reach
};

// The allocation that holds this address, or one that is empty.
Allocation allocation_at(CUdeviceptr);

// Add a line to this process's log: {"call": call, fields}.
void record(const char* call, const std::string& fields);

// Record why a real driver would fail here, and say so.
CUresult refuse(CUresult, const std::string& why);

inline std::string field(const char* name, unsigned long long value) {
  return ", \"" + std::string(name) + "\": " + std::to_string(value);
}

inline std::string field(const char* name, const std::string& value) {
  return ", \"" + std::string(name) + "\": \"" + value + "\"";
}
