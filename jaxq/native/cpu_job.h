// What the FFI handler hands to the CPU kernel, which is compiled once for each instruction set.
#pragma once

#include "stream.h"

namespace jaxq {

// Writes the words of `blocks` blocks from `first`, and may write those of kSpareBlocks more.
using FillBits = void(u64 seed, u32 run, u64 first, int blocks, u32* bits);
FillBits fill_bits_baseline, fill_bits_avx2, fill_bits_avx512;
constexpr int kSpareBlocks = 7;

// Tables are (run, group, entry, lane): a group is as many stepsizes as fill the lanes.
struct Job {
  FillBits* fill_bits;
  Walk walk;
  Clock clock;
  const u32* runs;
  u32* cursors;

  u64 slots;
  double* counts;  // (run, slot); if set, the walk is counted and nothing is learned

  const Outcome* outcomes;
  bool replay;  // step k reads outcome k
  u32 actions, entries, features, pairs, groups, lanes;
  bool averaging, by_visits, tracks_error;
  double gamma;
  const double *phi, *target;
  const double* rates;  // (step, group, lane), with one row if `rate_stride` is 0
  u64 rate_stride;
  const double* visit_law;  // (offset or exponent, group, lane)
  void* q;                  // float32 with 8 lanes, otherwise float64
  double *moment, *visits, *error_sum;
};

// Advance the runs from `begin` up to `end`.
void advance_baseline(const Job& job, u64 begin, u64 end);
void advance_avx2(const Job& job, u64 begin, u64 end);

}  // namespace jaxq
