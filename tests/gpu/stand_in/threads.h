// Between the stand-in driver and the C that ptx.py writes: what a kernel is, and what one of its threads can see.
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned u32;
typedef unsigned long long u64;
typedef signed char s8;
typedef short s16;
typedef int s32;
typedef long long s64;
typedef float f32;
typedef double f64;

typedef union {
  u8 as_u8;
  u16 as_u16;
  u32 as_u32;
  u64 as_u64;
  s8 as_s8;
  s16 as_s16;
  s32 as_s32;
  s64 as_s64;
  f32 as_f32;
  f64 as_f64;
} Register;

typedef struct {
  u32 x, y, z;
} Triple;

typedef struct {
  Triple tid, ntid, ctaid, nctaid;
  u32 laneid;
  char* shared;
} Thread;

typedef struct {
  void (*run)(Thread*, void** parameters);
  u32 most_threads;   // in a block, from __launch_bounds__
  u32 static_shared;  // bytes
  u32 waits;          // whether threads wait for each other
  u32 parameters;
  const u32* parameter_bytes;
} Entry;

// These check the address and its alignment, and end the launch if a GPU would.
void* in_global(u64 address, u32 size);
void* in_shared(u64 offset, u32 size);
void* anywhere(u64 address, u32 size);
void trap(void);

void wait_for_block(Thread*);
void wait_for_warp(Thread*);
u32 value_of_lane(Thread*, u32 own, u32 lane);

#ifdef __cplusplus
}

// Run every thread of a grid. Returns what went wrong, or null.
const char* run_grid(const Entry&, Triple grid, Triple block, u32 shared_bytes, void** parameters, int device);
#endif
