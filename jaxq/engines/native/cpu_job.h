// What the FFI handler hands to the CPU kernel, which is compiled once for each instruction set.
#pragma once

#include "stream.h"

namespace jaxq {

// Writes the words of `blocks` blocks from `first`, and may write those of kSpareBlocks more.
using FillBits = void(u64 seed, u32 run, u64 first, int blocks, u32* bits, u32 stream);
FillBits fill_bits_baseline, fill_bits_avx2, fill_bits_avx512;
constexpr int kSpareBlocks = 7;

constexpr int kTile = 1024;
constexpr int kTileRoom = kTile + 48;  // room for whole blocks of bits, and rows that do not share cache sets
static_assert(kTileRoom >= kTile + 4 * (1 + kSpareBlocks));
constexpr int kInterleaved = 8;  // each step waits for the one before, so independent runs are interleaved

// Some steps of some runs. They are drawn first, and then learned from.
struct Tile {
  u64 run, step;  // the first of each
  int count;
  u32 bits[kInterleaved][kTileRoom];  // from the start of the block that holds `step`
  u32 drawn[kInterleaved][kTileRoom];
};

struct Job;
// A plug learns from the tile's first `runs` runs, in every column. The compiler writes one for any step, and the
// wheel holds two that are written by hand.
using Plug = void(const Job& job, Tile& tile, int runs);

struct Job {
  FillBits* fill_bits;
  Walk walk;
  bool walks;  // if not, step k has row k
  Clock clock;
  const u32* runs;
  u32* cursors;

  u32 groups;           // a group is as many columns as fill the lanes
  const double* rates;  // (step, group, lane), with one row if `rate_stride` is 0
  u64 rate_stride;

  Plug* plug;
  bool plug_draws_lone_runs;
  const double* settings;  // (setting, group, lane)
  void* const* shared;     // the arrays that all runs read
  void* const* tables;     // each is (run, group, entry, lane)
};

// A lone run has no others to interleave with. A plug may offer to find its rows itself, while it learns from them.
JAXQ_INLINE bool plug_draws(const Job& job, int runs) { return runs == 1 && job.plug_draws_lone_runs && !job.walk.restarts; }

// What cpu_kernel.cc gives, once for each instruction set.
struct Kernel {
  void (*advance)(const Job& job, u64 begin, u64 end);  // takes the runs from `begin` up to `end` through the clock's steps
  Plug *q_learning, *count_rows;
  int most_lanes;  // of float64, that q_learning takes
};
extern const Kernel kernel_baseline, kernel_avx2, kernel_avx512;

}  // namespace jaxq
